import { get } from "../lib/api.js";
import { h, keyed, slot } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { approvalCard } from "../parts/approval.js";
import { empty, heading } from "../parts/common.js";
import { pager } from "../parts/pager.js";
import { proposalCard } from "../parts/proposal.js";
import { showWaiting } from "../parts/shell.js";

/** @param {Inbox} inbox */
export function inOrder({ approvals, proposals }) {
  const place = (/** @type {Approval | Proposal} */ one) => ("id" in one ? one.id : one.seq);
  return [...approvals, ...proposals].sort((a, b) => place(a) - place(b));
}

/** @type {Page} */
export default async function inbox(view) {
  const { query, signal } = view;
  const cards = h("div.slot");
  const setCards = keyed(cards, (/** @type {Approval | Proposal} */ one) =>
    "id" in one ? proposalCard(one, view, refresh) : approvalCard(one, view, refresh),
  );
  const [foot, setFoot] = slot((/** @type {[number, number | null]} */ [count, next]) => [
    count === 0 &&
      h(
        "div.card",
        empty(
          "Nothing waits for you",
          "A run asks here with a `flow.approve` step, and a credential with `--review` sends its deploys here.",
        ),
      ),
    pager("", { First: query.has("after") && {}, Later: next !== null && { after: next } }),
  ]);
  async function refresh() {
    /** @type {Inbox} */
    const inbox = await get("inbox", { after: query.get("after") });
    setCards(inOrder(inbox));
    showWaiting(inbox.count);
    setFoot([inbox.count, inbox.next]);
  }
  await live(signal, 2000, refresh);
  return [heading("Inbox", "What waits for a person's decision, oldest first."), cards, foot];
}
