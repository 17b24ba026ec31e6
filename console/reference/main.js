// The API reference at /docs, drawn from the service's own OpenAPI document. It needs no token.

/** @import { OpenApi } from "../types" */
/** @import { Route } from "./operation.js" */
import { h, patch, show } from "../lib/dom.js";
import { addTopBar, setTitle } from "../parts/frame.js";
import { card, code, empty, heading, loading, muted, table } from "../parts/layout.js";
import { methodOf, operationPage, written } from "./operation.js";
import { prose } from "./prose.js";
import { Schemas } from "./schemas.js";

const main = h("main", { class: "stack", tabindex: -1 }, loading());
const contents = h("div");
const search = h("input", { type: "search", "aria-label": "Search the reference", placeholder: "Search" });
const sections = [h("a", { href: "./" }, "Console"), h("a", { href: "#overview", "aria-current": "page" }, "API")];
document.body.append(h("div", { class: "reference" }, h("nav", { "aria-label": "Contents" }, search, contents), main));
addTopBar(main, h("nav", { "aria-label": "Sections" }, sections));

/** @param {OpenApi} api */
function start(api) {
  const schemas = new Schemas(api);
  const routes = Object.entries(api.paths).flatMap(([path, item]) =>
    Object.entries(item).map(([method, operation]) => ({ ...operation, method: method.toUpperCase(), path })),
  );
  const draw = () => {
    const route = routes.find(({ operationId }) => location.hash === `#${operationId}`);
    const name = Object.keys(api.components.schemas).find((name) => location.hash === `#schema/${name}`);
    setTitle(route?.summary ?? name ?? "API reference");
    if (route) show(main, operationPage(route, schemas));
    else show(main, name ? schemaPage(name, schemas) : overview(api, routes));
    drawContents(api, routes);
  };
  search.oninput = () => drawContents(api, routes);
  addEventListener("hashchange", () => {
    draw();
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  });
  draw();
  contents.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
}

/**
 * A search also finds a schema by the name of one of its fields.
 * @param {OpenApi} api
 * @param {Route[]} routes
 */
function drawContents(api, routes) {
  const words = search.value.toLowerCase().split(/\s+/);
  /** @param {unknown[]} texts */
  const matches = (...texts) => words.every((word) => texts.join(" ").toLowerCase().includes(word));
  /** @type {(href: string, ...text: (Node | string | undefined)[]) => HTMLElement} */
  const entry = (href, ...text) =>
    h("li", { "data-key": href }, h("a", { href, "aria-current": href === location.hash && "page" }, text));
  /** @type {(title: string, entries: HTMLElement[]) => HTMLElement[]} */
  const group = (title, entries) =>
    entries.length ? [h("div", { "data-key": title }, h("h2", {}, title), h("ul", {}, entries))] : [];

  const found = routes.filter((route) => matches(route.method, route.path, route.summary, route.operationId));
  const groups = api.tags.flatMap(({ name }) => {
    const own = found.filter((route) => route.tags?.includes(name));
    return group(
      name,
      own.map((route) => entry(`#${route.operationId}`, methodOf(route), route.summary)),
    );
  });
  const named = Object.entries(api.components.schemas).filter(([name, it]) =>
    matches(name, Object.keys(it.properties ?? {})),
  );
  groups.push(
    ...group(
      "Schemas",
      named.map(([name]) => entry(`#schema/${name}`, name)),
    ),
  );
  patch(contents, groups.length ? groups : empty("Nothing matches"));
}

/**
 * @param {OpenApi} api
 * @param {Route[]} routes
 */
function overview({ info, tags }, routes) {
  const groups = tags.map(({ name, description }) => {
    const own = routes.filter((route) => route.tags?.includes(name));
    const rows = own.map((route) => {
      const path = h("a", { href: `#${route.operationId}`, class: "row" }, methodOf(route), h("code", {}, route.path));
      return { cells: [path, route.summary] };
    });
    return card(name, table(["Route", "Does"], rows), h("div", { class: "muted" }, prose(description)));
  });
  const first = [
    `export MESHWRIGHT_URL=${new URL(".", location.href).href.replace(/\/$/, "")}`,
    `curl -H "Authorization: Bearer $MESHWRIGHT_TOKEN" "$MESHWRIGHT_URL/v1/whoami"`,
  ];
  const source = h("a", { class: "button", href: "openapi.json" }, "openapi.json");
  return [
    heading("API reference", { beside: muted(`${info.title} ${info.version}`), actions: source }),
    h("div", { class: "prose" }, prose(info.description)),
    card("A first request", code(first.join("\n"))),
    ...groups,
  ];
}

/**
 * @param {string} name
 * @param {Schemas} schemas
 */
function schemaPage(name, schemas) {
  const schema = schemas.resolve({ $ref: name });
  const [fields, example] = [schemas.fields(schema), schema.examples?.[0] ?? schema.example];
  return [
    heading(name, { above: "Schemas", beside: muted(schemas.type(schema)) }),
    h("div", { class: "prose" }, prose(schema.description), schemas.limits(schema)),
    fields && card("Fields", fields),
    typeof example === "object" && card("Example", code(written(example))),
  ];
}

const answer = await fetch("openapi.json").catch(() => null);
if (answer?.ok) start(await answer.json());
else show(main, heading("API reference"), empty("The service did not answer", "Reload the page to try again."));
