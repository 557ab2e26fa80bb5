// The page of the cluster over time: what ran and runs on each node, reservations, and expected starts.
import { across, axis, seriesChart } from "./chart.js";
import { day, hour, now, stamp } from "./clock.js";
import { h } from "./dom.js";
import { clockTime, count, matches, number } from "./format.js";
import { isLive, sections } from "./job-tables.js";
import { lane, nodeLane, overlaps } from "./lanes.js";
import { nodesOf } from "./nodes.js";
import { card, choice, chosen, colour, expectedStart, jobAddress, jobLink, legend, note, search } from "./parts.js";
import { allJobs } from "./queue.js";

const lengths = {
  "6h": { text: "6 hours", length: 6 * hour }, "30m": { text: "30 minutes", length: hour / 2 }, "2d": { text: "2 days", length: 2 * day }, "14d": { text: "14 days", length: 14 * day },
};
const nodesPerPage = 20;
const mostStarts = 30;

// periodOf has the chosen moment, or the present, at two thirds of its length.
function periodOf(app) {
  const { length } = lengths[chosen(app, "length", lengths)];
  const moment = Date.parse(app.view.at) || now();
  return { since: moment - (2 * length) / 3, until: moment + length / 3, length, moment };
}

// nodePage returns the nodes to show. whole says that they are all that are known, so that former nodes are shown too.
function nodePage(app) {
  const all = nodesOf(app.data.value("gpus") ?? []);
  const found = all.filter((node) => matches(app.view.search ?? "", node.words));
  const first = Math.max(0, Math.min(Number(app.view.first) || 0, found.length - 1));
  const nodes = found.slice(first, first + nodesPerPage);
  return { nodes, first, found: found.length, whole: nodes.length === all.length };
}

export const timelinePage = {
  title: () => "Timeline",

  sources(app) {
    const { nodes, whole } = nodePage(app);
    const ofPeriod = (path, query) => ({
      path, every: 5000, optional: true, key: JSON.stringify([query, app.view.length, app.view.at]),
      query: () => ({ ...query, since: stamp(periodOf(app).since), until: stamp(periodOf(app).until) }),
    });
    return {
      jobs: { ...allJobs, every: 5000 }, reservations: { path: "reservations", every: 5000 }, gpus: { path: "gpus", every: 10000, optional: true },
      series: ofPeriod("history/series", { by: "queue" }),
      spans: app.data.answer("gpus") && (whole || nodes.length > 0) && ofPeriod("history/timeline", { node: whole ? [] : nodes.map((node) => node.name) }),
    };
  },

  render(app) {
    const [period, series] = [periodOf(app), app.data.value("series")];
    const present = overlaps(period, now(), now()) && h("i", { class: "now", style: across(period, now(), now()), title: "Now" });
    const shift = (by) => () => app.set({ at: stamp(period.moment + by * period.length) });
    return [
      h("h1", { class: "hidden" }, "Timeline"),
      h("div", { class: "controls" },
        choice(app, "length", "Length", lengths),
        h("button", { onclick: shift(-0.5) }, "Earlier"), h("button", { onclick: () => app.set({ at: "" }) }, "Now"), h("button", { onclick: shift(0.5) }, "Later"),
        h("span", { class: "quiet" }, `${clockTime(period.since)} to ${clockTime(period.until)}`)),
      h("div", { class: "timeline" },
        series && card("GPUs booked, by queue", seriesChart(series, "booked_gpu_hours", { label: "GPUs booked", period, over: present })),
        expectedStarts(app, period, present), reservations(app, period, present), nodeLanes(app, period, present)),
    ];
  },
};

function expectedStarts(app, period, present) {
  const { waiting, deferred } = sections(app.data.value("jobs"));
  const start = (job) => Math.max(now(), Date.parse(job.expected_start));
  const known = [...waiting, ...deferred].filter((job) => job.expected_start).sort((a, b) => start(a) - start(b));
  const unknown = waiting.filter((job) => !job.expected_start).length;
  const draw = (job) => {
    const [from, to] = [start(job), job.walltime_seconds ? start(job) + 1000 * job.walltime_seconds : Infinity];
    const what = job.waiting_members ? `The next of ${count(job.waiting_members, "member")}` : count(job.gpu_milli / 1000, "GPU", 3);
    const text = `${what}, ${clockTime(from)}`;
    const style = `${across(period, from, to)}; --colour: ${colour({ ...job, job: job.id })}`;
    return lane(`${job.namespace}/${job.id}`, [jobLink(job.namespace, job.id), " ", h("span", { class: "quiet" }, expectedStart(job))], [
      overlaps(period, from, to) && h("a", { class: "span expected", style, title: text, tabindex: -1, href: jobAddress({ namespace: job.namespace, id: job.id }) }, text), present]);
  };
  return card("Expected starts",
    known.length > 0 && [lane("axis", "", axis(period)), known.slice(0, mostStarts).map(draw)],
    known.length > mostStarts && note(`${count(known.length - mostStarts, "more job")} will start later.`),
    unknown > 0 && note(`The start of ${count(unknown, "waiting job")} is unknown, as when those ahead have no walltime. `, h("a", { href: "#/queue" }, "The queue"), " has the reasons."),
    known.length + unknown === 0 && note("No job waits."));
}

// timesOf returns the times of a reservation that may lie in a period. A change of the clocks moves a later week's by an hour.
function timesOf(reservation, period) {
  const times = [[Date.parse(reservation.next_start), Date.parse(reservation.next_end)]];
  const weeksBefore = Math.max(1, Math.floor((period.since - times[0][1]) / (7 * day)));
  for (let week = weeksBefore; reservation.weekly && week < weeksBefore + 4; week++) times.push(times[0].map((time) => time + week * 7 * day));
  return times.filter(([from, to]) => overlaps(period, from, to));
}

function reservations(app, period, present) {
  const all = app.data.value("reservations");
  const draw = (r) => {
    const what = r.gpus ? count(r.gpus, "GPU") : r.all_nodes ? "all nodes" : count(r.nodes.length, "node");
    const whom = r.maintenance ? "maintenance" : [r.queue && `queue ${r.queue}`, ...(r.users ?? [])].filter(Boolean).join(", ");
    const bar = ([from, to]) =>
      h("span", { class: "span reserved", style: across(period, from, to), title: `${what} for ${whom}\n${clockTime(from)} to ${clockTime(to)}` }, `${what} for ${whom}`);
    return lane(r.name, [r.name, " ", h("span", { class: "quiet" }, r.active ? "now" : expectedStart({ expected_start: r.next_start }))], [timesOf(r, period).map(bar), present]);
  };
  return all.length > 0 && card("Reservations", lane("axis", "", axis(period)), all.map(draw));
}

// liveSpans stand in for the history's where there is none.
const liveSpans = (jobs) =>
  jobs.filter((job) => job.started).flatMap((job) => job.members.filter(isLive).map((member) => ({ ...member, namespace: job.namespace, job: job.id, user: job.user, from: job.started })));

// deadlinesOf returns when each allocation reaches its walltime. An independent member has one of its own, from its own start.
function deadlinesOf(jobs, spans) {
  const starts = new Map(spans.filter((span) => !span.until).map((span) => [span.alloc_id, span.from]));
  return new Map(jobs.filter((job) => job.walltime_seconds).flatMap((job) => job.members.map(({ alloc_id: id }) =>
    [id, Date.parse(job.parts ? starts.get(id) : job.started) + 1000 * (job.walltime_seconds - (job.walltime_used_seconds ?? 0))])));
}

function nodeLanes(app, period, present) {
  const { nodes, first, found, whole } = nodePage(app);
  const [answer, jobs] = [app.data.answer("spans"), app.data.value("jobs")];
  const spans = Map.groupBy(answer?.value?.spans ?? (answer?.error ? liveSpans(jobs) : []), (span) => span.node);
  const known = new Set(nodes.map((node) => node.name));
  const former = whole ? [...spans.keys()].filter((name) => !known.has(name) && matches(app.view.search ?? "", [name])).sort().slice(0, 5 * nodesPerPage) : [];
  const deadlines = deadlinesOf(jobs, answer?.value?.spans ?? []);
  const reserved = app.data.value("reservations").map((reservation) => ({ ...reservation, times: timesOf(reservation, period) }));
  const turn = (text, to) => h("button", { key: text, disabled: to <= -nodesPerPage || to >= found, onclick: () => app.set({ first: Math.max(0, to) || "" }) }, text);
  return card("Nodes",
    h("div", { class: "controls" },
      search(app, "Find a node, rack, model or job", { first: "" }),
      found > nodesPerPage && [turn("Previous", first - nodesPerPage), turn("Next", first + nodesPerPage),
        h("span", { class: "quiet" }, `${number(first + 1)} to ${number(first + nodes.length)} of ${count(found, "node")}`)],
      legend([["Booked, by job", "booked"], ["Attempt failed", "unhealthy"], ["Until its walltime", "expected"], ["Reserved", "reserved"]])),
    answer?.error && note(`Only what runs now is shown: ${answer.error}`),
    answer?.value?.cut && h("p", { class: "warning" }, "There are too many bookings, so the earliest are left out. Choose a shorter time or fewer nodes."),
    lane("axis", "", axis(period)),
    [...nodes, ...former.map((name) => ({ name, gpus: [] }))].map((node) => nodeLane(node, { spans: spans.get(node.name) ?? [], period, deadlines, reserved, present })),
    nodes.length + former.length === 0 && app.data.answer("gpus") && note("No node matches."));
}
