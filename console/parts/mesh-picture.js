// A mesh's members on a ring, with the links between them.

/** @import { Link, Site, Topology } from "../model/topology.js" */
import { inConsole, objectAddress } from "../lib/address.js";
import { h, svg } from "../lib/dom.js";
import { whereabouts } from "../model/object.js";
import { lookOf } from "./status.js";

/** @typedef {{ x: number, y: number }} Point */

const BOX = { width: 216, height: 84 };
const MARGIN = 24;
/** Among more members than this, a line for every pair would hide all else. */
const MOST_FOR_ALL_LINKS = 5;
const LINES = {
  serves: "Control plane",
  discovers: "Service discovery",
  gateways: "Traffic through gateways",
  direct: "Direct traffic",
  pending: "Not in place yet",
  drifted: "Drifted",
};
const LINK_STATES = { ready: "in place", pending: "not in place yet", drifted: "drifted" };

/** @param {Topology} topology */
export function meshPicture({ sites, links }) {
  const centres = ring(sites.length);
  /** @param {Site} site */
  const centre = (site) => centres[sites.indexOf(site)] ?? { x: 0, y: 0 };
  const isFull = sites.length <= MOST_FOR_ALL_LINKS;
  const pairs = isFull ? sites.flatMap((a, index) => sites.slice(index + 1).map((b) => ({ a, b }))) : [];
  const drawn = links.filter((link) => isFull || link.serves || link.state === "drifted");

  const [xs, ys] = [centres.map(({ x }) => x), centres.map(({ y }) => y)];
  const [left, top] = [Math.min(...xs) - BOX.width / 2 - MARGIN, Math.min(...ys) - BOX.height / 2 - MARGIN];
  const [width, height] = [
    Math.max(...xs) + BOX.width / 2 + MARGIN - left,
    Math.max(...ys) + BOX.height / 2 + MARGIN - top,
  ];
  const picture = svg(
    "svg",
    { viewBox: `${left} ${top} ${width} ${height}`, width, role: "group", "aria-label": "Members and links" },
    pairs.map(({ a, b }) => traffic(a, b, centre(a), centre(b))),
    drawn.map((link) => arrow(link, centre(link.from), centre(link.to))),
    sites.map((site) => box(site, centre(site))),
  );
  return h("figure", { class: "mesh" }, picture, key(picture, isFull));
}

/**
 * The first is on the left. The ring is as wide as it must be for neighbours not to touch.
 * @param {number} size
 */
function ring(size) {
  const radius = size === 1 ? 0 : Math.max(260, 150 / Math.sin(Math.PI / size));
  return Array.from({ length: size }, (_, index) => {
    const angle = Math.PI + (2 * Math.PI * index) / size;
    return { x: Math.round(radius * Math.cos(angle)), y: Math.round(0.55 * radius * Math.sin(angle)) };
  });
}

/**
 * The line between two boxes' edges, moved sideways by `shift`.
 * @param {Point} from
 * @param {Point} to
 * @param {number} shift
 */
function between(from, to, shift) {
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  const along = { x: (to.x - from.x) / length, y: (to.y - from.y) / length };
  const side = { x: along.y * shift, y: -along.x * shift };
  /** @type {(centre: Point, sign: number) => Point} */
  const edge = (centre, sign) => {
    const [dx, dy] = [sign * along.x, sign * along.y];
    const reach = Math.min(
      (BOX.width / 2 + 5 - Math.sign(dx) * side.x) / Math.abs(dx),
      (BOX.height / 2 + 5 - Math.sign(dy) * side.y) / Math.abs(dy),
    );
    return { x: centre.x + side.x + dx * reach, y: centre.y + side.y + dy * reach };
  };
  const [start, end] = [edge(from, 1), edge(to, -1)];
  return {
    d: `M${start.x} ${start.y}L${end.x} ${end.y}`,
    end,
    degrees: (Math.atan2(along.y, along.x) * 180) / Math.PI,
  };
}

/**
 * @param {string} classes
 * @param {string} meaning
 * @param {SVGElement[]} shapes
 */
const line = (classes, meaning, ...shapes) =>
  svg("g", { class: `link ${classes}`, role: "img", "aria-label": meaning }, svg("title", {}, meaning), shapes);

/**
 * @param {Site} a
 * @param {Site} b
 * @param {Point} from
 * @param {Point} to
 */
function traffic(a, b, from, to) {
  const [classes, way] = a.network === b.network ? ["direct", "directly"] : ["gateways", "through east-west gateways"];
  const path = svg("path", { d: between(from, to, 0).d });
  return line(classes, `${a.name} and ${b.name} reach each other ${way}`, path);
}

/**
 * @param {Link} link
 * @param {Point} from
 * @param {Point} to
 */
function arrow(link, from, to) {
  const { d, end, degrees } = between(from, to, 14);
  const head = svg("polygon", {
    points: "1,0 -9,-4.5 -9,4.5",
    transform: `translate(${end.x} ${end.y}) rotate(${degrees})`,
  });
  const verb = link.serves ? "is the control plane of" : "discovers the services of";
  const meaning = `${link.from.name} ${verb} ${link.to.name}: ${LINK_STATES[link.state]}`;
  return line(`${link.serves ? "serves" : "discovers"} ${link.state}`, meaning, svg("path", { d }), head);
}

/**
 * @param {Site} site
 * @param {Point} centre
 */
function box({ name, primary, network, cluster }, { x, y }) {
  const phase = cluster?.status.phase ?? "Gone";
  const [role, place] = [primary ? "Remote" : "Primary", cluster ? whereabouts(cluster) : ""];
  /** @type {(text: string, most: number) => string} */
  const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  const content = svg(
    "g",
    { transform: `translate(${x - BOX.width / 2} ${y - BOX.height / 2})` },
    svg("rect", { ...BOX, rx: 8 }),
    svg("text", { x: 14, y: 25, class: "site-name" }, cut(name, 17)),
    svg("text", { x: BOX.width - 14, y: 25, class: "site-role" }, role),
    svg("text", { x: 14, y: 46 }, cut(place, 30)),
    svg("text", { x: 14, y: 68, class: `site-phase ${lookOf(phase).tone}` }, phase),
    svg("text", { x: BOX.width - 14, y: 68, class: "site-network" }, `net ${cut(network, 12)}`),
  );
  const href = inConsole(objectAddress("Cluster", name));
  const label = `${name}: ${role}, ${place}, ${phase}, network ${network}`;
  return svg("a", { href, class: `site ${role.toLowerCase()}`, "data-key": name }, svg("title", {}, label), content);
}

/**
 * Explains the kinds of line that the picture has.
 * @param {SVGElement} picture
 * @param {boolean} isFull
 */
function key(picture, isFull) {
  const used = Object.entries(LINES).filter(([kind]) => picture.querySelector(`.link.${kind}`));
  const entries = used.map(([kind, text]) => {
    const sample = svg(
      "svg",
      { class: `link ${kind}`, width: 26, height: 8, "aria-hidden": "true" },
      svg("path", { d: "M1 4H25" }),
    );
    return h("span", {}, sample, text);
  });
  const rest = !isFull && h("span", {}, "Every primary also discovers the services of every other member.");
  return h("figcaption", { class: "key" }, entries, rest);
}
