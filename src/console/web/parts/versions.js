/** A playbook's history, with a way back. */

import { get, pathOf, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { diff, diffSize } from "./code.js";
import { ago, factLink, notice, prose, tag } from "./common.js";
import { askButton } from "./dialog.js";
import { pager } from "./pager.js";

/** @param {PlaybookDetails} playbook @param {View} view */
export async function versions({ namespace, name, version: current, file }, { query, may }) {
  const path = pathOf("playbooks", namespace, name);
  /** @type {{versions: Version[], next: number | null}} */
  const page = await get(`${path}/versions`, { before: query.get("before") });
  /** @param {number} version */
  const rollBack = (version) =>
    askButton(`Roll back to version ${version}`, {
      title: `Roll ${name} back to version ${version}?`,
      content: h("p", `Its text is installed as version ${current + 1}. Runs that are under way keep their own.`),
      confirm: "Roll back",
      act: async () => `Installed as version ${(await post(`${path}/rollback`, { version })).version}.`,
    });
  /** @param {Version} one */
  const entry = (one) => {
    const element = h(
      "details.version",
      { open: one === page.versions[0] },
      h(
        "summary",
        h("b", `Version ${one.version}`),
        one.version === current && tag("current"),
        one.rollback_to && tag(`rollback to ${one.rollback_to}`),
        h("span.muted", `${one.deployed_by} via ${one.source}, `, ago(one.deployed_at)),
        diffSize(one.diff ?? ""),
      ),
    );
    const body = () =>
      h(
        "div.details",
        one.diff === null ? h("p.footnote", "Its text has been erased.") : diff(one.diff),
        h(
          "div.spread",
          h("span.footnote", "Fact ", factLink(one.seq)),
          may("admin") && !file && one.version !== current && rollBack(one.version),
        ),
      );
    element.addEventListener("toggle", () => element.append(body()), { once: true });
    return element;
  };
  return [
    file && notice("plain", prose(`This playbook comes from \`playbooks/${file}\`. To go back, edit that file.`)),
    h("div.card", page.versions.map(entry)),
    pager("", { Newest: query.has("before") && {}, Older: page.next !== null && { before: page.next } }),
  ];
}
