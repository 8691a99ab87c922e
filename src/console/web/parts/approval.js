/** A run's question to a person. */

import { pathOf, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { qualified } from "../lib/format.js";
import { ago, field, runLink, tag } from "./common.js";
import { form, toast } from "./dialog.js";

/** @param {Approval} approval @param {View} view @param {() => Promise<unknown>} refresh */
export function approvalCard(approval, { may }, refresh) {
  const { run, path, approvers = [] } = approval;
  const wantsText = approval.ask === "text";
  const comment = h("textarea", { rows: wantsText ? 3 : 1, required: wantsText });
  const buttons = [
    h("button.primary", { value: "approve" }, wantsText ? "Send answer" : "Approve"),
    h("button", { value: "reject", formnovalidate: true }, "Reject"),
  ];
  /** @param {string} decision */
  async function decide(decision) {
    await post(pathOf("runs", run, decision), { step: path, comment: comment.value || undefined });
    toast(decision === "approve" ? "Approved. The run goes on." : "Rejected.");
    await refresh();
  }
  return h(
    "article.card.request",
    h("header", h("h2", tag("Approval"), qualified(approval.namespace, approval.playbook)), ago(approval.requested_at)),
    h(
      "div.body",
      h("p.message", approval.message),
      h(
        "p.muted",
        "Step ",
        h("code", path),
        may("read") && [" of run ", runLink(run)],
        approvers.length > 0 && `. Only ${approvers.join(", ")} may decide.`,
      ),
      may("approve") && form(field(wantsText ? "Your answer" : "Comment (optional)", comment), buttons, decide),
    ),
  );
}
