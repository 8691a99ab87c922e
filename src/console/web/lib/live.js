/** Keeps a page current by asking again. The host holds nothing for a browser, so a stalled one costs it nothing. */

import { ApiError } from "./api.js";

/** @param {unknown} error */
function report(error) {
  if (!(error instanceof ApiError)) reportError(error);
  else if (error.status === 0) document.body.classList.add("offline");
}

/**
 * Runs `refresh` after each pause while the tab is in view, until it answers `false`.
 * @param {AbortSignal} signal
 * @param {number} pauseMs
 * @param {() => Promise<unknown>} refresh
 * @param {number} [firstPauseMs]
 */
export function repeat(signal, pauseMs, refresh, firstPauseMs = pauseMs) {
  async function run() {
    const outcome = await refresh();
    document.body.classList.remove("offline");
    return outcome;
  }
  setTimeout(async () => {
    if (signal.aborted) return;
    if (document.hidden || (await run().catch(report)) !== false) repeat(signal, pauseMs, refresh);
  }, firstPauseMs);
}

/**
 * Like `repeat`, but it runs at once too, and settles with that run.
 * @param {AbortSignal} signal
 * @param {number} pauseMs
 * @param {() => Promise<unknown>} refresh
 */
export async function live(signal, pauseMs, refresh) {
  if ((await refresh()) !== false) repeat(signal, pauseMs, refresh);
}
