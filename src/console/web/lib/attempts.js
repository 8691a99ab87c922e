/** Folds a stretch of a run's facts into the rows of its timeline. */

/**
 * @typedef {object} Row
 * @property {"attempt" | "tool" | "round" | "event"} kind
 * @property {string} status
 * @property {Fact} first
 * @property {Fact} last
 * @property {boolean} isOpen No fact here ends it.
 * @property {number} [round]
 * @property {Record<string, number>} [usage] Of a round.
 */

/** @type {Record<string, string>} */
const STATUS = {
  "Fact.Step.Started": "running",
  "Fact.Step.Waiting": "waiting",
  "Fact.Step.Completed": "completed",
  "Fact.Step.Failed": "failed",
  "Fact.Step.Skipped": "skipped",
  "Fact.Tool.Called": "running",
  "Fact.Tool.Returned": "completed",
};

/** No fact has the last round's own use: it is what the others leave of the step's. @param {any} total @param {Row[]} earlier */
function remainder(total, earlier) {
  if (earlier.length + 1 !== total.rounds) return undefined;
  /** @param {string} name */
  const left = (name) => earlier.reduce((rest, { usage }) => rest - (usage?.[name] ?? 0), total[name]);
  return Object.fromEntries(["input_tokens", "output_tokens", "total_tokens"].map((name) => [name, left(name)]));
}

/**
 * @param {Fact[]} facts Oldest first.
 * @param {string} run
 * @param {string | null} unfinished The status for rows that stay open, if not their own.
 */
export function fold(facts, run, unfinished) {
  /** @type {Row[]} */
  const rows = [];
  /** @type {Map<string, Row>} */
  const open = new Map();
  /** @type {Map<string, Row[]>} */
  const rounds = new Map();
  for (const fact of facts) {
    const { path, is_error: isError, wait, output } = fact.data ?? {};
    if (!Object.hasOwn(STATUS, fact.type) || fact.data?.run !== run) {
      rows.push({ kind: "event", status: "", first: fact, last: fact, isOpen: false });
      continue;
    }
    const status = isError === true ? "failed" : wait?.tools ? "running" : STATUS[fact.type];
    const kind = fact.data.tool ? "tool" : "attempt";
    const row = open.get(path) ?? { kind, status, first: fact, last: fact, isOpen: true };
    if (!open.has(path)) rows.push(row);
    const earlier = rounds.get(path) ?? [];
    if (wait?.tools || (earlier.length && output?.usage)) {
      const usage = wait?.tools ? wait.tools.note?.usage : remainder(output.usage, earlier);
      const round = earlier.length + 1;
      rows.push({ kind: "round", status: "completed", first: row.last, last: fact, isOpen: false, round, usage });
      rounds.set(path, [...earlier, rows[rows.length - 1]]);
    }
    Object.assign(row, { status, last: fact, isOpen: status === "running" || status === "waiting" });
    if (row.isOpen) open.set(path, row);
    else open.delete(path);
  }
  for (const row of open.values()) row.status = unfinished ?? row.status;
  return rows;
}

/** What a model's answers used: one round's, or a whole step's. @param {Row} row */
export function usageOf({ kind, last, usage: ofRound }) {
  if (kind === "round") return ofRound;
  const usage = kind === "attempt" ? last.data.output?.usage : undefined;
  return typeof usage?.total_tokens === "number" && typeof usage.rounds === "number" ? usage : undefined;
}
