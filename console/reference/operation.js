// The page of one operation.

/** @import { Media, Operation } from "../types" */
/** @import { Schemas } from "./schemas.js" */
import { h } from "../lib/dom.js";
import { plain } from "../lib/format.js";
import { card, code, heading, muted } from "../parts/layout.js";
import { prose } from "./prose.js";

/** @typedef {Operation & { method: string, path: string }} Route */

/** @param {Route} route */
export const methodOf = ({ method }) => h("span", { class: `method ${method.toLowerCase()}` }, method);

/**
 * @param {Route} route
 * @param {Schemas} schemas
 */
export function operationPage(route, schemas) {
  const { summary, operationId, tags, path, description, parameters = [], requestBody, responses } = route;
  const fields = parameters.map(({ name, in: place, description, required, schema, example }) => {
    const described = { ...schema, ...(description && { description }), ...(example !== undefined && { example }) };
    return schemas.field(name, described, required ? [place, "required"] : [place]);
  });
  const answers = Object.entries(responses).map(([status, { description, content }]) => {
    const head = h("span", { class: `badge ${status < "400" ? "good" : "idle"}` }, status);
    const shape = status < "400" && content && h("details", {}, h("summary", {}, "Body"), body(content, schemas));
    return h("li", {}, head, h("div", {}, prose(description), shape));
  });
  const errors = muted("Errors are a ", h("a", { href: "#schema/Problem" }, "Problem"));
  return [
    heading(summary ?? operationId, { above: tags?.join(", ") }),
    h("p", { class: "row route" }, methodOf(route), h("code", {}, path)),
    h("div", { class: "prose" }, prose(description)),
    card("Example", code(curl(route, schemas))),
    fields.length > 0 && card("Parameters", h("ul", { class: "fields" }, fields)),
    requestBody &&
      card(
        "Request body",
        h("div", { class: "padded" }, prose(requestBody.description), body(requestBody.content, schemas)),
      ),
    card("Answers", h("ul", { class: "answers" }, answers), errors),
  ];
}

/**
 * @param {Record<string, Media>} content
 * @param {Schemas} schemas
 */
function body(content, schemas) {
  const [media = {}] = Object.values(content);
  const [{ schema = {} }, example] = [media, exampleOf(media, schemas)];
  const types = h("p", { class: "muted" }, schemas.type(schema), ` as ${Object.keys(content).join(" or ")}`);
  const sample = example !== undefined && h("details", {}, h("summary", {}, "Example"), code(written(example)));
  return [types, sample, schemas.fields(schema)];
}

/**
 * @param {Media} media
 * @param {Schemas} schemas
 */
function exampleOf({ example, examples = {}, schema = {} }, schemas) {
  const resolved = schemas.resolve(schema);
  return example ?? Object.values(examples)[0]?.value ?? resolved.examples?.[0] ?? resolved.example;
}

/** @param {unknown} example */
export const written = (example) => (typeof example === "string" ? example : JSON.stringify(example, null, 2));

/**
 * @param {Route} route
 * @param {Schemas} schemas
 */
function curl({ method, path, parameters = [], requestBody, responses, security = [] }, schemas) {
  const filled = path.replace(/\{(\w+)\}/g, (_, name) => {
    const parameter = parameters.find((parameter) => parameter.name === name) ?? {};
    return plain(exampleOf(parameter, schemas) ?? name.toUpperCase());
  });
  const streams = Object.values(responses).some(({ content = {} }) => "text/event-stream" in content);
  const lines = [`curl${streams ? " -N" : ""}${method === "GET" ? "" : ` -X ${method}`} "$MESHWRIGHT_URL${filled}"`];
  if (security.length) lines.push(`-H "Authorization: Bearer $MESHWRIGHT_TOKEN"`);
  const [type, media] = Object.entries(requestBody?.content ?? {})[0] ?? [];
  if (media) {
    const example = exampleOf(media, schemas);
    const data = example === undefined ? "@FILE" : `'${written(example).replaceAll("'", `'\\''`)}'`;
    lines.push(`-H "Content-Type: ${type}"`, `--data-binary ${data}`);
  }
  return lines.join(" \\\n  ");
}
