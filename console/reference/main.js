// Starts Swagger UI at /docs, on the service's own OpenAPI document. It needs no token.

/** @import { OpenApi } from "../types" */
import { h, show } from "../lib/dom.js";
import { addTopBar } from "../parts/frame.js";
import { plugin } from "./plugin.js";

const main = h("main", { id: "viewer", tabindex: -1 });
const search = h("input", { type: "search", "aria-label": "Search the operations", placeholder: "Search" });
const sections = [h("a", { href: "./" }, "Console"), h("a", { href: "docs", "aria-current": "page" }, "API")];
document.body.append(main);
addTopBar(main, h("nav", { "aria-label": "Sections" }, sections), search);

// Swagger UI takes its colours from a class.
const [root, prefersDark] = [document.documentElement, matchMedia("(prefers-color-scheme: dark)")];
function followTheme() {
  const { theme } = root.dataset;
  root.classList.toggle("dark-mode", theme === "system" ? prefersDark.matches : theme === "dark");
}
prefersDark.addEventListener("change", followTheme);
document.querySelector(".top select")?.addEventListener("change", followTheme);
followTheme();

/** @param {OpenApi} api */
function start(api) {
  // Swagger UI fills its forms with the examples, so it would send every optional parameter, such as `asTeam`.
  const operations = Object.values(api.paths).flatMap((item) => Object.values(item));
  for (const parameter of operations.flatMap(({ parameters = [] }) => parameters)) {
    if (parameter.required || parameter.example === undefined) continue;
    parameter.description = `${parameter.description ?? ""} Example: \`${parameter.example}\``;
    delete parameter.example;
  }
  const viewer = Reflect.get(
    window,
    "SwaggerUIBundle",
  )({
    domNode: main,
    // A proxy may serve the API under a path.
    spec: { ...api, servers: [{ url: new URL(".", location.href).href.replace(/\/$/, "") }] },
    plugins: [plugin],
    deepLinking: true,
    // Drawing all schemas at once makes the page slow.
    defaultModelsExpandDepth: 0,
    syntaxHighlight: false,
    validatorUrl: null,
    queryConfigEnabled: false,
    persistAuthorization: false,
  });
  search.oninput = () => viewer.layoutActions.updateFilter(search.value);
}

const answer = await fetch("openapi.json").catch(() => null);
if (answer?.ok) start(await answer.json());
else show(main, h("p", { role: "alert" }, "The service did not answer. Reload the page to try again."));
