// Writes JSON values as YAML, for reading and editing. Only the service parses YAML.

/** A number that JavaScript would change, such as a 64-bit id in Helm values. */
class Numeral {
  /** @param {string} source */
  constructor(source) {
    this.source = source;
  }
}

const PLAIN = /^[A-Za-z/][\w./@-]*(?: [\w./@-]+)*$/;
const KEYWORD = /^(?:y|n|yes|no|on|off|true|false|null|nan|inf|infinity)$/i;
/** Lines of printable ASCII, which a literal block keeps as they are. */
const BLOCK = /^[!-~][ -~]*(?:\n[ -~]*)*$/;

/**
 * Like `JSON.parse`, but for `toYaml` to write each number with the digits that it had.
 * @param {string} json
 */
export function parseExactly(json) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const keep = (_, value, { source } = {}) =>
    typeof value === "number" && source && source !== String(value) ? new Numeral(source) : value;
  return JSON.parse(json, keep);
}

/** @param {unknown} value */
export const toYaml = (value) => `${lines(value).join("\n")}\n`;

/**
 * @param {unknown} value
 * @returns {string[]}
 */
function lines(value) {
  if (!isNested(value)) return scalar(value);
  if (Array.isArray(value)) {
    return value.flatMap((item) => lines(item).map((line, index) => (index ? indented(line) : `- ${line}`)));
  }
  return Object.entries(value).flatMap(([key, item]) => {
    const below = lines(item);
    const head = isNested(item) ? `${text(key)}:` : `${text(key)}: ${below.shift()}`;
    return [head, ...below.map(indented)];
  });
}

/** @param {string} line */
const indented = (line) => line && `  ${line}`;

/**
 * @param {unknown} value
 * @returns {value is object}
 */
function isNested(value) {
  return typeof value === "object" && value !== null && !(value instanceof Numeral) && Object.keys(value).length > 0;
}

/** @param {unknown} value */
function scalar(value) {
  if (value instanceof Numeral) return [value.source];
  if (typeof value !== "string") return [JSON.stringify(value ?? null)];
  const body = value.replace(/\n$/, "");
  if (!body.includes("\n") || !BLOCK.test(body) || /\s$/.test(body)) return [text(value)];
  return [body === value ? "|-" : "|", ...body.split("\n")];
}

/** @param {string} value */
function text(value) {
  if (PLAIN.test(value) && !KEYWORD.test(value)) return value;
  // JSON's strings are YAML's too, but for characters that YAML takes as line breaks or refuses.
  /** @param {string} character */
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, escaped);
}
