// The page of GPU time: its course, who books GPUs and leaves them idle, and the bill.
import { request } from "./api.js";
import { seriesChart } from "./chart.js";
import { h } from "./dom.js";
import { count, gpus, number, sum } from "./format.js";
import { isLive } from "./job-tables.js";
import { card, choice, chosen, jobLink, note, usedPart } from "./parts.js";
import { periodControls, periodQuery, periods, periodSource } from "./period.js";
import { allJobs } from "./queue.js";
import { table } from "./table.js";

const amounts = { booked_gpu_hours: "Booked", used_gpu_hours: "Really used" };
const groupings = { user: "By user", queue: "By queue", model: "By GPU model", job: "By job" };

// A booking counts as idle while its task uses less than this part of it.
const idleBelow = 0.05;

export const usagePage = {
  title: () => "Usage",

  sources(app) {
    const ofPeriod = (path, query) => periodSource(app, periods, { path: `history/${path}`, query, every: 10000, optional: true });
    const by = chosen(app, "by", groupings);
    return {
      jobs: { ...allJobs, every: 5000 },
      queue: ofPeriod("series", { by: "queue" }), user: ofPeriod("series", { by: "user" }), owners: ofPeriod("bill", { by: "user" }),
      bill: by !== "user" && ofPeriod("bill", { by, limit: 2000 }),
    };
  },

  render(app) {
    const errors = new Set(["queue", "user", "owners", "bill"].map((name) => app.data.answer(name)?.error).filter(Boolean));
    return [
      h("h1", { class: "hidden" }, "Usage"),
      h("div", { class: "controls" }, periodControls(app, periods), choice(app, "amount", "Amount", amounts)),
      [...errors].map((text) => h("p", { class: "notice alarm" }, text)),
      h("div", { class: "pair" }, course(app, "queue"), course(app, "user")),
      idleBookings(app),
      bill(app),
    ];
  },
};

function course(app, by) {
  const [series, amount] = [app.data.value(by), chosen(app, "amount", amounts)];
  if (!series) return false;
  const title = `GPUs ${amounts[amount].toLowerCase()}, by ${by}`;
  if (series.lines.length === 0) return card(title, note("No GPU was booked in this period."));
  const total = (name) => sum(series.lines, (line) => sum(line.steps, (hours) => hours[name]));
  const unknown = total("booked_gpu_hours") - total("sampled_gpu_hours");
  return card(title, seriesChart(series, amount, { label: title }),
    amount === "used_gpu_hours" && unknown >= 0.005 && note(`The use of ${count(unknown, "booked GPU-hour")} is unknown, and is not shown.`),
    series.step_seconds >= 86400 && note("Days are those of UTC."));
}

function idleBookings(app) {
  const owners = new Map();
  const ownerOf = (user = "") => owners.get(user) ?? owners.set(user, { user, booked: 0, idle: 0, unknown: 0, jobs: new Set() }).get(user);
  for (const job of app.data.value("jobs")) {
    for (const share of job.members.filter(isLive).flatMap((member) => member.gpus)) {
      const owner = ownerOf(job.user);
      owner.booked += share.milli;
      if (share.use_percent === undefined) owner.unknown += share.milli;
      else if (10 * share.use_percent < idleBelow * share.milli) {
        owner.idle += share.milli;
        owner.jobs.add(job);
      }
    }
  }
  for (const line of app.data.value("owners")?.lines ?? []) {
    if (line.sampled_gpu_hours) ownerOf(line.user).unused = line.sampled_gpu_hours - line.used_gpu_hours;
  }
  const mostJobs = 5;
  const names = ({ jobs }) => [
    [...jobs].slice(0, mostJobs).map((job) => h("div", null, jobLink(job.namespace, job.id))), jobs.size > mostJobs && `and ${number(jobs.size - mostJobs)} more`];
  return table(app, {
    title: "Idle bookings", key: (owner) => owner.user, empty: "No GPU is booked, and no use was sampled in this period.",
    rows: [...owners.values()].sort((a, b) => b.idle - a.idle || (b.unused ?? 0) - (a.unused ?? 0)),
    above: note(`A booking is idle while its task uses under ${100 * idleBelow}% of it, by the latest sample. Unused hours are those of the chosen period.`),
    columns: [
      ["Owner", (o) => o.user || "unknown", "text lead"], ["GPUs idle now", (o) => gpus(o.idle), "figure"], ["Booked now", (o) => gpus(o.booked), "figure"],
      ["Use unknown", (o) => gpus(o.unknown), "figure"], ["Unused GPU-hours", (o) => (o.unused === undefined ? "unknown" : number(o.unused)), "figure"],
      ["Idle jobs", names, "text wide"],
    ],
  });
}

function bill(app) {
  const by = chosen(app, "by", groupings);
  const source = by === "user" ? "owners" : "bill";
  const answer = app.data.value(source);
  if (!answer && app.data.answer(source)) return false;
  const lines = answer?.lines.toSorted((a, b) => b.booked_gpu_hours - a.booked_gpu_hours) ?? [];
  const hasCosts = lines.some((line) => line.cost !== undefined);
  const money = (cost) => cost.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
  const unpriced = new Set(lines.flatMap((line) => line.unpriced_models ?? []));
  const total = `In all ${count(sum(lines, (l) => l.booked_gpu_hours), "GPU-hour", 3)}${hasCosts ? `, for ${money(sum(lines, (l) => l.cost ?? 0))}` : ""}.`;
  return table(app, {
    title: "Bill", rows: lines, empty: answer ? "No GPU was booked in this period." : "Loading…",
    above: [
      h("div", { class: "controls" }, choice(app, "by", "Lines", groupings), h("button", { id: "download", disabled: !answer, onclick: () => download(app, by) }, "Download CSV")),
      app.scratch.downloadError && h("p", { class: "notice alarm" }, app.scratch.downloadError),
      answer?.warnings?.map((text) => h("p", { class: "warning" }, text)),
    ],
    columns: [
      by === "job" && ["Job", (l) => jobLink(l.namespace, l.job), "text lead"],
      { queue: ["Queue", (l) => l.queue, "text lead"], model: ["Model", (l) => l.model, "text lead"] }[by] ?? ["User", (l) => l.user || "unknown", "text lead"],
      ["Booked GPU-hours", (l) => number(l.booked_gpu_hours, 3), "figure"],
      ["Used GPU-hours", (l) => (l.used_gpu_hours === null ? "unknown" : number(l.used_gpu_hours, 3)), "figure"], ["Used", usedPart, "figure"],
      hasCosts && ["Cost", (l) => (l.cost === undefined ? "–" : money(l.cost)), "figure"],
    ],
    below: lines.length > 0 && note(
      answer.next ? "These are only the first jobs in the order of their IDs. The CSV file has all." : total,
      unpriced.size > 0 && ` The costs leave out the models that have no price: ${[...unpriced].join(", ")}.`),
  });
}

// download fetches the file itself, since a link can't carry the token.
async function download(app, by) {
  const query = { by, ...periodQuery(app, periods) };
  const { value, error } = await request("v1/history/bill.csv", query, { read: "blob" });
  app.scratch.downloadError = error;
  app.draw();
  if (error) return;
  const name = `bill-by-${by}-from-${new Date(query.since).toLocaleDateString("sv")}.csv`; // Sweden writes 2026-11-01.
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(value), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
