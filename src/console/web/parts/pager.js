import { h } from "../lib/dom.js";
import { amended } from "../lib/router.js";

/**
 * Links to other pages of a list. Each has the values that lead there, or false if there is no such page.
 * @param {Child} position
 * @param {Record<string, Values | false>} moves
 */
export function pager(position, moves) {
  if (!Object.values(moves).some(Boolean)) return null;
  const links = Object.entries(moves).map(([label, values]) => {
    const href = values && amended({ before: null, after: null, ...values });
    return h("a.button", { href, "aria-disabled": !values && "true", "data-focus": `Page ${label}` }, label);
  });
  return h("nav.pager", { "aria-label": "Pages" }, h("span.muted", [position]), h("div.actions", links));
}
