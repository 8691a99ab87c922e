/** Bars and lines over a row of periods. The marks stretch with the card, and the labels are plain text. */

import { fill, h, svg } from "../lib/dom.js";
import { clock, day } from "../lib/format.js";

/** @typedef {{label: string, tone: string, value: (period: Period) => number | null}} Series */

const LABELS = 4;

/** The least round number that is at least `value`, and whose half is round too. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** Each period is 1 wide, and the plot 1 high. @param {Period[]} periods @param {Series[]} series @param {number} top */
function bars(periods, series, top) {
  return periods.map((period, index) => {
    let y = 1;
    return series.map(({ tone, value }) => {
      const share = (value(period) ?? 0) / top;
      const height = share && Math.max(share, 0.015);
      y -= height;
      return height > 0 && svg("rect", { x: index + 0.14, y, width: 0.72, height, "data-tone": tone });
    });
  });
}

/** @param {Period[]} periods @param {Series[]} series @param {number} top */
function lines(periods, series, top) {
  return series.map(({ tone, value }) => {
    const values = periods.map(value);
    // `h0` leaves a dot where a period has no neighbours.
    const steps = values.map((one, index) =>
      one === null ? "" : `${(values[index - 1] ?? null) === null ? "M" : "L"}${index + 0.5} ${1 - one / top}h0`,
    );
    return svg("path", { d: steps.join(""), "data-tone": tone });
  });
}

/**
 * @param {"bars" | "lines"} kind
 * @param {Pick<Overview, "periods" | "period_seconds">} overview
 * @param {Series[]} series
 * @param {(value: number) => string} format
 */
export function chart(kind, { periods, period_seconds: seconds }, series, format) {
  const heights = periods.map((period) => {
    const values = series.map(({ value }) => value(period) ?? 0);
    return kind === "bars" ? values.reduce((sum, value) => sum + value) : Math.max(...values);
  });
  const top = ceiling(Math.max(kind === "bars" ? 2 : 1, ...heights));
  /** @param {Period} period */
  const hour = ({ start }) => clock(start).slice(0, 5);
  const marks = svg(
    "svg",
    { viewBox: `0 0 ${periods.length} 1`, preserveAspectRatio: "none", "aria-hidden": "true" },
    (kind === "bars" ? bars : lines)(periods, series, top),
  );
  const [cursor, legend] = [
    h("div.cursor", { "--of": periods.length, hidden: true }),
    h("figcaption", { "aria-live": "polite" }),
  ];
  let chosen = -1;

  /** Shows one period's figures in the legend, or with -1 none. @param {number} index */
  function choose(index) {
    const period = periods[(chosen = index)];
    cursor.hidden = !period;
    cursor.style.setProperty("--at", String(index));
    const entries = series.map(({ label, tone, value }) => {
      const figure = period ? value(period) : null;
      return h("span.key", { "data-tone": tone }, label, figure !== null && h("b", format(figure)));
    });
    fill(legend, entries, period && h("span.when", `${day(period.start)}, ${hour(period)}`));
  }
  /** @param {number} index */
  const within = (index) => Math.min(periods.length - 1, Math.max(0, index));
  const plot = h(
    "div.plot",
    {
      tabindex: 0,
      role: "group",
      "aria-label": `${series.map(({ label }) => label).join(", ")}. The arrow keys move through time.`,
      onpointermove: (/** @type {PointerEvent} */ { clientX }) => {
        const { left, width } = marks.getBoundingClientRect();
        choose(within(Math.floor(((clientX - left) / width) * periods.length)));
      },
      onkeydown: (/** @type {KeyboardEvent} */ { key }) => {
        if (key === "ArrowLeft" || key === "ArrowRight") choose(within(chosen + (key === "ArrowLeft" ? -1 : 1)));
      },
      onfocus: () => chosen < 0 && choose(periods.length - 1),
      onpointerleave: () => choose(-1),
      onblur: () => choose(-1),
    },
    cursor,
    marks,
    !heights.some(Boolean) && h("span.nothing", "None in this time"),
  );
  choose(-1);

  const ticks = Array.from(
    { length: LABELS },
    (_, index) => periods[Math.floor(((index + 0.5) * periods.length) / LABELS)],
  );
  return h(
    "figure.chart",
    legend,
    h(
      "div.scale",
      [top, top / 2].map((value) => h("span", format(value))),
      h("span", 0),
    ),
    plot,
    h(
      "div.times",
      ticks.map((period) => h("span", seconds > 3600 ? day(period.start) : hour(period))),
    ),
  );
}
