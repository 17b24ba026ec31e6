// What we change in Swagger UI. It comes without types.

/** @typedef {any} Untyped */

/** @param {Untyped} system */
export function plugin({ React: { createElement, Fragment } }) {
  /**
   * Swagger UI's own component writes markup, which the content security policy forbids. Our descriptions have
   * no Markdown but code spans. The emphasis in Swagger UI's own texts is dropped.
   * @param {{ source?: string }} props
   */
  function Markdown({ source }) {
    const parts = (source ?? "").replace(/<\/?i>|\*\*/g, "").split("`");
    const nodes = parts.map((part, index) => (index % 2 ? createElement("code", null, part) : part));
    return createElement("div", { className: "renderedMarkdown" }, createElement("p", null, ...nodes));
  }

  /** @param {Untyped} props */
  const CurlPreview = (props) =>
    createElement(
      "section",
      { className: "curl-preview", "aria-label": `curl for ${props.operation.get("operationId")}` },
      createElement(props.getComponent("HighlightCode", true), { canCopy: true }, curl(props)),
    );

  /**
   * By itself, Swagger UI shows a command only after it has sent the request.
   * @type {(Execute: Untyped, system: Untyped) => (props: Untyped) => unknown}
   */
  const withCurl = (Execute, system) => (props) => {
    const preview = createElement(system.getComponent("CurlPreview", true), props);
    return createElement(Fragment, null, preview, createElement(Execute, props));
  };

  return {
    // The command that Swagger UI shows beside a response holds the token itself.
    components: { CurlPreview, FilterContainer: () => null, curl: () => null },
    wrapComponents: { Markdown: () => Markdown, execute: withCurl },
    fn: { opsFilter },
  };
}

/**
 * The request as the form now stands. It names the token by its variable, so that it can be shared.
 * @param {Untyped} props
 */
function curl({ path, method, operation, fn, Im, specSelectors, oas3Selectors }) {
  try {
    const request = fn.buildRequest({
      spec: { openapi: "3.1.0", paths: { [path]: { [method]: operation.toJS() } } },
      operationId: operation.get("operationId"),
      baseURL: oas3Selectors.selectedServer(),
      parameters: specSelectors.parameterValues([path, method]).toJS(),
      requestBody: oas3Selectors.requestBodyValue(path, method),
      requestContentType: oas3Selectors.requestContentType(path, method),
      responseContentType: oas3Selectors.responseContentType(path, method) ?? "*/*",
    });
    const curlOptions = operation.hasIn(["responses", "200", "content", "text/event-stream"]) ? ["-N"] : [];
    const command = fn.requestSnippetGenerator_curl_bash(Im.fromJS({ ...request, curlOptions }));
    return operation.get("security")?.size ? `${command} \\\n  -H "Authorization: Bearer $MESHWRIGHT_TOKEN"` : command;
  } catch (error) {
    // Such as a required parameter that has no value yet.
    return `# ${error instanceof Error ? error.message : error}`;
  }
}

/**
 * Keeps the operations that have every word. Swagger UI's own filter looks only at the tags.
 * @param {Untyped} tags
 * @param {string} phrase
 */
function opsFilter(tags, phrase) {
  const words = phrase.toLowerCase().split(/\s+/);
  const matches = (/** @type {Untyped} */ entry) => {
    const { method, path, operation } = entry.toObject();
    const text = [method, path, operation.get("summary"), operation.get("operationId")].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
  return tags
    .map((/** @type {Untyped} */ tag) => tag.set("operations", tag.get("operations").filter(matches)))
    .filter((/** @type {Untyped} */ tag) => tag.get("operations").size);
}
