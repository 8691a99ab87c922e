import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { amended } from "../lib/router.js";
import { ago, empty, heading, playbookLink, table, tag } from "../parts/common.js";

const MOST_SHOWN = 200;

/** @param {Playbook} playbook */
export function triggerOf({ trigger, routes }) {
  if (trigger === "tool") return tag("MCP tool");
  return routes.length ? routes.map((route) => tag(`/in/${route}`)) : tag(trigger === "none" ? "when called" : trigger);
}

/** @param {Playbook} one */
const cells = (one) => [
  [
    playbookLink(one.namespace, one.name),
    one.suspended && [" ", tag("suspended")],
    one.description && h("span.about", one.description),
  ],
  triggerOf(one),
  `v${one.version}`,
  [ago(one.deployed_at), h("span.about", one.deployed_by)],
];

/** @type {Page} */
export default async function playbooks({ query }) {
  /** @type {{playbooks: Playbook[]}} */
  const { playbooks } = await get("playbooks");
  const [list, setRows] = table("playbooks", ["Playbook", "Trigger", "Version", "Deployed"], cells);
  const [search, rest] = [
    h("input", {
      type: "search",
      value: query.get("find"),
      placeholder: "Find a playbook",
      "aria-label": "Find a playbook",
    }),
    h("div"),
  ];
  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const found = playbooks.filter((one) =>
      [`${one.namespace}/${one.name}`, one.description, one.trigger, ...one.routes]
        .join(" ")
        .toLowerCase()
        .includes(wanted),
    );
    setRows(found.slice(0, MOST_SHOWN));
    fill(
      rest,
      found.length > MOST_SHOWN &&
        h("p.footnote", `And ${counted(found.length - MOST_SHOWN, "other")}. Search to find one.`),
      !found.length &&
        (playbooks.length
          ? empty("No playbook matches", "Try part of a name, a route or a description.")
          : empty(
              "No playbooks yet",
              "Save a YAML file in the home's `playbooks/` folder, or run `factline deploy FILE`.",
            )),
    );
  }
  search.addEventListener("input", () => {
    history.replaceState(null, "", amended({ find: search.value }));
    draw();
  });
  draw();
  return [
    heading("Playbooks", `${counted(playbooks.length, "playbook")} installed.`, h("div.search", search)),
    h("div.card", list, rest),
  ];
}
