// A job's use of its GPUs over time.
import { stackedChart } from "./chart.js";
import { sum } from "./format.js";
import { card, note } from "./parts.js";

const mostBars = 240;
const title = "Use of its GPUs";

export function useCard(app) {
  const { value: points, error } = app.data.answer("use") ?? {};
  if (!points?.length) return card(title, note(error ?? (points ? "No use of its GPUs has been sampled. Samples are taken every 10 to 30 seconds." : "Loading…")));
  const bars = barsOf(points);
  const layers = [["Used", "var(--link)"], ["Booked and unused", "var(--unused)"], bars.some((bar) => bar.values[2] > 0.001) && ["Use unknown", "var(--quiet)"]];
  return card(title, stackedChart({ label: title, period: { since: bars[0].from, until: bars.at(-1).to }, layers: layers.filter(Boolean), bars }));
}

function barsOf(points) {
  const [first, last] = [points[0], points.at(-1)].map((point) => Date.parse(point.time));
  const groups = [...Map.groupBy(points, (point) => Math.floor((mostBars * (Date.parse(point.time) - first)) / (last - first + 1))).values()];
  return groups.map((own, i) => {
    const seconds = sum(own, (point) => point.seconds);
    const mean = (name) => sum(own, (point) => point[name] * point.seconds) / seconds;
    const [from, next] = [Date.parse(own[0].time), Date.parse(groups[i + 1]?.[0].time)];
    // Samples don't keep to the periods exactly. A longer gap is a time without any, as between two attempts.
    const to = next - from < 1500 * seconds + 15000 ? next : from + 1000 * seconds;
    return { from, to, values: [mean("used_gpus"), mean("sampled_gpus") - mean("used_gpus"), mean("booked_gpus") - mean("sampled_gpus")] };
  });
}
