// The page of queues against their quotas, and of GPU time booked and used.
import { h } from "./dom.js";
import { compareNames, number, waitingText } from "./format.js";
import { ago, legend, note, usedPart } from "./parts.js";
import { table } from "./table.js";

const figure = (heading, value) => [heading, (row) => (value(row) === null ? "none" : number(value(row))), "figure"];

const useIsKnown = (usage) => usage.sampled_gpu_hours > 0 || usage.used_gpu_hours > 0;

export const quotasPage = {
  title: () => "Quotas",
  sources: () => ({ queues: { path: "queues" }, usage: { path: "usage" } }),

  render(app) {
    const data = { queues: app.data.value("queues"), usage: app.data.value("usage") };
    const widest = Math.max(1, ...data.queues.flatMap((q) => [q.quota, q.used]));
    return [
      h("h1", { class: "hidden" }, "Quotas"),
      table(app, {
        title: "Queues", rows: tree(data.queues), key: (q) => q.name, empty: "There are no queues.",
        above: legend([["Booked within the quota", "within"], ["Unused quota", "unused"], ["Borrowed above the quota", "borrowed"]]),
        columns: [
          ["Queue", (q) => h("span", { style: `padding-left: ${1.2 * q.depth}em` }, q.name), "text lead"],
          ["Use against quota", (q) => meter(q, widest), "wide"],
          figure("GPUs booked", (q) => q.used), figure("Quota", (q) => q.quota), figure("Borrowed", (q) => q.borrowed),
          figure("Limit", (q) => q.limit), figure("Weight", (q) => q.weight), figure("Running", (q) => q.running),
          ["Waiting", waiting, "figure"], figure("GPUs wanted", (q) => q.demand), figure("Recent GPU-hours", (q) => q.recent_gpu_hours),
        ],
      }),
      table(app, {
        title: "GPU-hours", rows: data.usage, empty: "No GPU time has been booked yet.",
        columns: [
          ["Queue", (u) => u.queue], ["Namespace", (u) => u.namespace], ["Counting began", (u) => ago(u.since)],
          figure("Booked", (u) => u.booked_gpu_hours),
          ["Used", (u) => (useIsKnown(u) ? number(u.used_gpu_hours) : "unknown"), "figure"],
          ["Used of booked", usedPart, "figure"],
        ],
        below: note("These totals include plain jobs. ", h("a", { href: "#/usage" }, "Usage"), " has periods, users and the bill."),
      }),
    ];
  },
};

const waiting = ({ waiting: all, waiting_members: members = 0 }) =>
  [number(all), members > 0 && h("div", { class: "quiet" }, waitingText(members, all - members))];

// tree puts each queue after its parent. One whose parent is not listed counts as a root.
function tree(queues) {
  const names = new Set(queues.map((q) => q.name));
  const children = Map.groupBy(queues, (q) => (names.has(q.parent) ? q.parent : null));
  const under = (parent, depth) =>
    (children.get(parent) ?? []).sort((a, b) => compareNames(a.name, b.name)).flatMap((q) => [{ ...q, depth }, ...under(q.name, depth + 1)]);
  return under(null, 0);
}

function meter(queue, widest) {
  const part = (kind, gpus) => h("i", { class: kind, style: `width: ${(100 * Math.max(0, gpus)) / widest}%` });
  const label = `${number(queue.used)} GPUs booked, of a quota of ${number(queue.quota)}`;
  return h("div", { class: "meter", role: "img", "aria-label": label, title: label },
    part("within", queue.used - queue.borrowed), part("unused", queue.quota - queue.used), part("borrowed", queue.borrowed));
}
