/** A form made from a tool's schema, for trying it. */

import { parseJson, pathOf, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { duration, text } from "../lib/format.js";
import { json } from "./code.js";
import { badge, card, empty, field, link } from "./common.js";
import { form } from "./dialog.js";

/** @typedef {{control: HTMLElement, read: () => unknown}} Input Reads `undefined` where it was left empty. */

/** @param {string} name @param {string} written */
function parsed(name, written) {
  try {
    return written.trim() ? parseJson(written.trim()) : undefined;
  } catch {
    throw new Error(`${name}: this is not valid JSON`);
  }
}

/** @param {string} name @param {any} schema @param {boolean} required @returns {Input} */
function input(name, schema, required) {
  const placeholder = text(schema.default ?? schema.examples?.[0]);
  /** @type {unknown[] | false} */
  const choices = Array.isArray(schema.enum) ? schema.enum : schema.type === "boolean" && [true, false];
  if (choices) {
    const control = h(
      "select",
      { required },
      h("option", { value: "" }, ""),
      choices.map((one) => h("option", text(one))),
    );
    return { control, read: () => choices[control.selectedIndex - 1] };
  }
  if (schema.type === "string") {
    const control = h("textarea", { required, placeholder, rows: 1 });
    return { control, read: () => control.value || undefined };
  }
  const control =
    schema.type === "number" || schema.type === "integer"
      ? h("input", {
          required,
          placeholder,
          inputmode: "decimal",
          pattern: "\\s*-?\\d+(\\.\\d+)?([eE][+\\-]?\\d+)?\\s*",
          title: "A number",
        })
      : h("textarea.mono", {
          required,
          placeholder: placeholder || (schema.type === "array" ? "[ ]" : "{ }"),
          rows: 3,
        });
  return { control, read: () => parsed(name, control.value) };
}

/** @param {Tool} tool @returns {[Child, () => unknown]} */
function fields({ input_schema: { properties, required } }) {
  const inputs = Object.entries(properties ?? {}).map(([name, schema]) => {
    const isRequired = Array.isArray(required) && required.includes(name);
    const hint = [text(schema.type ?? (schema.enum ? "" : "JSON")), !isRequired && "optional", schema.description]
      .filter(Boolean)
      .join(" · ");
    return { name, hint, ...input(name, schema, isRequired) };
  });
  if (inputs.length) {
    return [
      inputs.map(({ name, control, hint }) => field(name, control, hint)),
      () => Object.fromEntries(inputs.map(({ name, read }) => [name, read()])),
    ];
  }
  const { control, read } = input("Arguments", {}, false);
  return [field("Arguments", control, "JSON · optional"), read];
}

/** @param {Tool} tool */
export function tryTool(tool) {
  const [controls, read] = fields(tool);
  const result = h(
    "div.body",
    { "aria-live": "polite" },
    empty("No call yet", "This is a real call: its steps take effect, and it is recorded under your name."),
  );
  const call = async () => {
    const began = performance.now();
    const answer = await post(pathOf("tools", tool.name, "call"), read());
    fill(
      result,
      h(
        "div.spread",
        h(
          "span",
          badge(answer.is_error ? "failed" : "completed"),
          " ",
          h("span.muted", duration(performance.now() - began)),
        ),
        link("facts", "Its facts", { correlation: answer.correlation_id }),
      ),
      json(answer.value),
    );
  };
  return h(
    "div.columns",
    card(
      h("code", tool.name),
      null,
      h("div.body", h("p.muted", tool.description), form(controls, h("button.primary", "Call the tool"), call)),
    ),
    card("Result", null, result),
  );
}
