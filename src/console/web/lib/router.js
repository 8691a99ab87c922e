/** The address holds all of a page's state. */

import { search } from "./api.js";

/** @type {(isNewPage: boolean) => unknown} */
let render = () => {};

/** @param {string} path Under /console. @param {Values | URLSearchParams} [values] */
export const address = (path, values = {}) => `/console${path && "/"}${path}${search(values)}`;

/** The present address with some values changed. @param {Values} changes */
export function amended(changes) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) query.set(name, String(value ?? ""));
  return location.pathname + search(query);
}

/** @param {string} href */
export function go(href) {
  const before = location.pathname;
  if (href !== before + location.search) history.pushState(null, "", href);
  render(before !== location.pathname);
}

/** Draws the page again, after a change. */
export const redraw = () => render(false);

/** @param {typeof render} handler */
export function onNavigate(handler) {
  render = handler;
  addEventListener("popstate", () => render(true));
  document.addEventListener("click", (event) => {
    const href = event.target instanceof Element && event.target.closest("a")?.getAttribute("href");
    const isPlain = !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
    if (!href || !href.startsWith("/console") || !isPlain) return;
    event.preventDefault();
    go(href);
  });
  render(true);
}
