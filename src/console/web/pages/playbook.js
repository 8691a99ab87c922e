import { get, pathOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { qualified, wholeTime } from "../lib/format.js";
import { address, amended } from "../lib/router.js";
import { yaml } from "../parts/code.js";
import { ago, back, card, heading, notice, properties, segments, tag } from "../parts/common.js";
import { graph } from "../parts/graph.js";
import { tryTool } from "../parts/schema-form.js";
import { versions } from "../parts/versions.js";
import { triggerOf } from "./playbooks.js";

/** @param {PlaybookDetails} playbook */
const definition = ({ steps, yaml: text, next_times: times }) =>
  h(
    "div.columns.definition",
    h(
      "div.stack",
      times.length > 0 &&
        card(
          "Next runs",
          null,
          h(
            "ul.entries",
            times.map((time) => h("li", h("span", wholeTime(time)), ago(time))),
          ),
        ),
      card("Steps", null, graph(steps)),
    ),
    card("YAML", null, yaml(text)),
  );

/** @type {Page} */
export default async function playbook(view) {
  const { path, query, may } = view;
  /** @type {PlaybookDetails} */
  const playbook = await get(pathOf("playbooks", path.length > 1 ? path[0] : "local", path[1] ?? path[0]));
  const { name, namespace, tools, secrets, file } = playbook;
  /** @type {[string, string, () => Child | Promise<Child>][]} */
  const tabs = [
    ["", "Definition", () => definition(playbook)],
    ["versions", "Versions", () => versions(playbook, view)],
  ];
  if (may("admin") && tools.length) tabs.push(["try", "Try it", () => tools.map(tryTool)]);
  const chosen = tabs.find(([tab]) => tab === query.get("tab")) ?? tabs[0];
  return [
    back("playbooks", "Playbooks"),
    heading(
      qualified(namespace, name),
      playbook.description,
      h("a.button", { href: address("runs", { playbook: `${namespace}/${name}` }) }, "Its runs"),
    ),
    playbook.suspended &&
      notice("waiting", "It is suspended, since its credential was revoked or has lost a right that it needs."),
    h(
      "div.card",
      properties([
        ["Trigger", triggerOf(playbook)],
        ["Version", playbook.version],
        ["Deployed", [ago(playbook.deployed_at), ` by ${playbook.deployed_by}`]],
        ["File", file && h("span.mono", `playbooks/${file}`)],
        ["Secrets", secrets.length > 0 && secrets.map(tag)],
      ]),
    ),
    h(
      "div.spread",
      segments(
        "View",
        tabs.map((one) => [one[1], amended({ tab: one[0], before: null }), one === chosen]),
      ),
    ),
    await chosen[2](),
  ];
}
