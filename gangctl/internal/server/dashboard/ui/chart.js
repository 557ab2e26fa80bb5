// Charts of GPUs over time. A period is {since, until}, in milliseconds.
import { day, hour, minute } from "./clock.js";
import { h } from "./dom.js";
import { clockTime, number, sum } from "./format.js";
import { legend } from "./parts.js";

// across is the style of something that lasts from one time to another, cut to a period.
export function across({ since, until }, from, to) {
  const place = (time) => (100 * (Math.min(until, Math.max(since, time)) - since)) / (until - since);
  return `left: ${place(from)}%; width: ${place(to) - place(from)}%`;
}

const tickSteps = [10e3, 30e3, minute, 5 * minute, 15 * minute, 30 * minute, hour, 3 * hour, 6 * hour, 12 * hour, day, 2 * day, 7 * day, 30 * day, 90 * day, 365 * day];

// axis marks round times of the viewer's time zone.
export function axis(period) {
  const length = period.until - period.since;
  const step = tickSteps.find((step) => length / step <= (innerWidth < 700 ? 4 : 9)) ?? length;
  const ticks = [];
  const offset = (time) => -new Date(time).getTimezoneOffset() * minute;
  for (let local = Math.ceil((period.since + offset(period.since)) / step) * step; local - offset(local) < period.until - length / (innerWidth < 700 ? 6 : 12); local += step) {
    const time = local - offset(local);
    const form = local % day === 0 ? { month: "short", day: "numeric" } : { timeStyle: step < minute ? "medium" : "short", hourCycle: "h23" };
    ticks.push(h("span", { style: across(period, time, time) }, new Date(time).toLocaleString("en", form)));
  }
  return h("div", { class: "axis", "aria-hidden": "true" }, ticks);
}

// roundUp returns the top of a scale.
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 5, 6, 8, 10].map((factor) => factor * unit).find((top) => top >= value * 0.999);
}

// stackedChart draws bars of {from, to, values}, with a value in GPUs for each of the layers, which are pairs of a text and a colour.
export function stackedChart({ label, period, layers, bars, over }) {
  const highest = Math.max(0, ...bars.map((bar) => sum(bar.values, Number)));
  const top = roundUp(highest || 1);
  const draw = ({ from, to, values }) => {
    const title = [clockTime(from), ...layers.flatMap(([text], i) => (values[i] ? `${text}: ${number(values[i])}` : []))].join("\n");
    return h("div", { class: "column", style: across(period, from, to), title },
      layers.map(([, colour], i) => values[i] > 0 && h("i", { style: `height: ${(100 * values[i]) / top}%; background: ${colour}` })));
  };
  return [
    h("div", { class: "chart", role: "img", "aria-label": `${label}: at most ${number(highest)} GPUs` },
      h("div", { class: "scale" }, h("span", null, `${number(top, 3)} GPUs`), h("span", null, number(top / 2, 3)), h("span", null, 0)),
      h("div", null, h("div", { class: "plot" }, bars.map(draw), over), axis(period))),
    legend(layers),
  ];
}

const palette = [250, 55, 150, 320, 195, 20, 100].map((hue) => `oklch(0.68 0.14 ${hue})`);

// seriesChart draws one amount of the controller's series of users or queues. Those with the least share a layer.
export function seriesChart(series, amount, { label, period, over }) {
  const [since, until, step] = [Date.parse(series.since), Date.parse(series.until), series.step_seconds * 1000];
  const total = (line) => sum(line.steps, (hours) => hours.booked_gpu_hours);
  const lines = series.lines.toSorted((a, b) => total(b) - total(a));
  const groups = lines.slice(0, palette.length).map((line, i) => ({ layer: [line.name || "unknown", palette[i]], lines: [line] }));
  const rest = lines.slice(palette.length);
  if (rest.length) groups.push({ layer: [`${number(rest.length)} more`, "var(--quiet)"], lines: rest });
  const bars = (lines[0]?.steps ?? []).map((_, i) => {
    const [from, to] = [since + i * step, Math.min(until, since + (i + 1) * step)];
    return { from, to, values: groups.map((group) => (sum(group.lines, (line) => line.steps[i][amount] ?? 0) * hour) / (to - from)) };
  });
  return stackedChart({ label, period: period ?? { since, until }, layers: groups.map((group) => group.layer), bars, over });
}
