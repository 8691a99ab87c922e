/** A playbook's steps, each below those that it needs. */

import { h, svg } from "../lib/dom.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN] = [184, 52, 16, 30, 28];

/** @param {string} text @param {number} most */
const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** @param {Step[]} steps */
function layers(steps) {
  const byId = new Map(steps.map((step) => [step.id, step]));
  /** @type {Map<string, number>} */
  const depths = new Map();
  /** @param {string} id @returns {number} */
  const depth = (id) => {
    const found = depths.get(id) ?? Math.max(-1, ...(byId.get(id)?.needs ?? []).map(depth)) + 1;
    depths.set(id, found);
    return found;
  };
  /** @type {Step[][]} */
  const rows = [];
  for (const step of steps) (rows[depth(step.id)] ??= []).push(step);
  return rows;
}

/** @typedef {{x: number, y: number}} Point */

/** @param {Point} from @param {Point} to @param {number} side Where a line can pass the steps in between. */
function edge(from, to, side) {
  if (to.y - from.y > HEIGHT + GAP_Y) {
    const [above, below] = [from.y + HEIGHT + GAP_Y / 2, to.y - GAP_Y / 2];
    return `M${from.x + WIDTH / 2} ${from.y + HEIGHT}V${above}H${side}V${below}H${to.x + WIDTH / 2}V${to.y}`;
  }
  const [x1, y1, x2] = [from.x + WIDTH / 2, from.y + HEIGHT, to.x + WIDTH / 2];
  return `M${x1} ${y1}C${x1} ${to.y - 4} ${x2} ${y1 + 4} ${x2} ${to.y}`;
}

/** @param {Step[][]} rows @param {number} columns */
function drawing(rows, columns) {
  const steps = rows.flat();
  const width = columns * (WIDTH + GAP_X) - GAP_X + 2 * MARGIN;
  const height = rows.length * (HEIGHT + GAP_Y) - GAP_Y + 4;
  const places = new Map(
    rows.flatMap((row, depth) =>
      row.map((step, index) => [
        step.id,
        { x: width / 2 + (index - row.length / 2) * (WIDTH + GAP_X) + GAP_X / 2, y: 2 + depth * (HEIGHT + GAP_Y) },
      ]),
    ),
  );
  /** @param {string} id */
  const at = (id) => places.get(id) ?? { x: 0, y: 0 };
  const edges = steps.flatMap(({ id, needs }) => needs.map((need) => edge(at(need), at(id), width - MARGIN / 2)));
  const nodes = steps.map(({ id, verb, has, needs }) =>
    svg(
      "g",
      { transform: `translate(${at(id).x} ${at(id).y})`, role: "listitem" },
      svg("title", [id, verb, ...has, ...needs.map((need) => `after ${need}`)].join(", ")),
      svg("rect", { width: WIDTH, height: HEIGHT, rx: 8, "stroke-dasharray": has.includes("if") && "4 3" }),
      needs.length > 0 && svg("circle", { cx: WIDTH / 2, r: 3 }),
      svg("text.id", { x: 12, y: 22 }, clip(id, has.length ? 13 : 22)),
      svg("text.has", { x: WIDTH - 12, y: 22 }, has.length > 1 ? `${has[0]} +${has.length - 1}` : has[0]),
      svg("text.verb", { x: 12, y: 40 }, clip(verb, 23)),
    ),
  );
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, "--width": `${width}px`, role: "list" },
    svg("path", { d: edges.join("") }),
    nodes,
  );
}

/** @param {Step[]} steps */
export function graph(steps) {
  const [main, handlers] = [false, true].map((wanted) => layers(steps.filter((step) => step.on_failure === wanted)));
  // One width for both, so that they are drawn to one scale.
  const columns = Math.max(...[...main, ...handlers].map((row) => row.length));
  return h(
    "div.graph",
    { tabindex: 0 },
    main.length > 0 && drawing(main, columns),
    handlers.length > 0 && [h("h3", "On failure"), drawing(handlers, columns)],
  );
}
