/** Builds elements. A string only ever becomes a text node, so no data can turn into markup. */

import { fromHost } from "./api.js";
import { text } from "./format.js";

/** @param {Child} child @returns {(Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child === null || child === undefined) return [];
  return [child instanceof Node ? child : text(child)];
}

/** @param {Element} parent @param {Child[]} children */
export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

/** @param {HTMLElement | SVGElement} element @param {string[]} classes @param {(Attributes | Child)[]} content */
function furnish(element, classes, content) {
  if (classes.length) element.classList.add(...classes);
  const hasAttributes = content[0]?.constructor === Object && !fromHost.has(Object(content[0]));
  for (const [name, value] of Object.entries(hasAttributes ? /** @type {Attributes} */ (content.shift()) : {})) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  fill(element, /** @type {Child[]} */ (content));
}

/**
 * As in `h("a.button", {href}, "Open")`.
 * @template {string} Spec
 * @param {Spec} spec A tag and its classes.
 * @param {(Attributes | Child)[]} content
 * @returns {ElementOf<Spec>}
 */
export function h(spec, ...content) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  furnish(element, classes, content);
  return /** @type {ElementOf<Spec>} */ (element);
}

/** @param {string} spec @param {(Attributes | Child)[]} content */
export function svg(spec, ...content) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  furnish(element, classes, content);
  return element;
}

/**
 * Keeps `parent` in line with a list. An item that has not changed keeps its element, and with it the
 * focus, the selection and whatever was typed there.
 * @template Item
 * @param {Element} parent
 * @param {(item: Item) => Element} draw
 * @returns {(items: Item[]) => void}
 */
export function keyed(parent, draw) {
  /** @type {Map<string, Element>} */
  let drawn = new Map();
  return (items) => {
    const before = drawn;
    drawn = new Map();
    for (const item of items) {
      const key = JSON.stringify(item);
      drawn.set(key, before.get(key) ?? draw(item));
    }
    for (const [key, element] of before) if (!drawn.has(key)) element.remove();
    let place = parent.firstElementChild;
    for (const element of drawn.values()) {
      if (element === place) place = element.nextElementSibling;
      else parent.insertBefore(element, place);
    }
  };
}

/**
 * A part of a page that is drawn again only when its value changes.
 * @template Value
 * @param {(value: Value) => Child} draw
 * @returns {[HTMLElement, (value: Value) => void]}
 */
export function slot(draw) {
  const element = h("div.slot");
  const update = keyed(element, (/** @type {Value} */ value) => h("div.slot", [draw(value)]));
  return [element, (value) => update([value])];
}
