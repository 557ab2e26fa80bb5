// Tables of jobs, for the pages that list them.
import { h } from "./dom.js";
import { duration, gpus, matches, number, sum } from "./format.js";
import { ago, badge, expectedStart, jobLink, stateOf, usedPart } from "./parts.js";
import { table } from "./table.js";

export const hasEnded = (job) => !["queued", "starting", "running"].includes(job.state);
export const isLive = (member) => ["pending", "running", "unknown"].includes(member.status);

const isDeferred = (job) => job.state === "queued" && !job.stopping && (job.paused || job.wait_cause === "begin");
// An array can both wait and run.
const waits = (job) => job.waiting_members > 0 || (job.state === "queued" && !job.stopping && !isDeferred(job) && !job.parts);
// One whose independent members are all still starting is queued, with none that waits.
const hasStartingParts = (job) => job.parts?.queued > 0 && !job.waiting_members && !job.wait_cause && !job.paused;
function runs(job) {
  if (job.launcher || hasEnded(job)) return false;
  return job.parts ? job.members.some(isLive) || hasStartingParts(job) : job.stopping || job.state !== "queued";
}

export const wantedMilli = (job) => (job.waiting_members ? (job.waiting_gpu_milli ?? 0) : job.gpu_milli);
export const heldMilli = (job) =>
  job.members.length || job.parts ? sum(job.members.filter(isLive), (member) => sum(member.gpus, (share) => share.milli)) : job.gpu_milli;

// sections sorts jobs by what they are doing.
export function sections(all) {
  const latest = (job) => Date.parse(job.ended ?? job.started ?? job.submitted);
  const place = (job) => job.position ?? Number.MAX_SAFE_INTEGER;
  const jobs = all.toSorted((a, b) => latest(b) - latest(a));
  return {
    waiting: jobs.filter(waits).sort((a, b) => place(a) - place(b)),
    running: jobs.filter(runs),
    deferred: jobs.filter((job) => !hasEnded(job) && !job.launcher && !waits(job) && !runs(job)),
    launchers: jobs.filter((job) => job.launcher && !hasEnded(job)),
    ended: jobs.filter(hasEnded),
  };
}

const nameOf = (job) => job.name && !job.id.startsWith(job.name) && h("div", { class: "quiet" }, job.name);
const name = ["Job", (j) => [jobLink(j.namespace, j.id), nameOf(j)], "text lead"];
const state = ["State", (j) => badge(stateOf(j))];
const queue = ["Queue", (j) => j.queue];
const size = [["Members", (j) => number(j.size), "figure"], ["GPUs", (j) => gpus(j.gpu_milli), "figure"]];
const reason = ["Reason", (j) => [j.reason, j.warnings?.map((text) => h("div", { class: "warning" }, text))], "text wide"];
const someOf = (n, job) => (n === undefined || n === job.size ? number(job.size) : `${number(n)} of ${number(job.size)}`);

const ownerColumns = (jobs) => [["Owner", (j) => j.user], jobs.some((j) => j.namespace !== "default") && ["Namespace", (j) => j.namespace], queue];

// jobTables shows the sections, as far as they match the search.
export function jobTables(app, { waiting, running, deferred, launchers, ended }) {
  const words = app.view.search;
  const filter = words && ((j) => matches(words, [j.id, j.name, j.user, j.namespace, j.queue, stateOf(j)]));
  const owner = ownerColumns([waiting, running, deferred, launchers, ended].flat());
  const show = (title, rows, empty, columns) => (empty || rows.length > 0) && table(app, { title, rows, filter, empty, columns, key: (j) => `${j.namespace}/${j.id}` });
  return [
    show("Waiting", waiting, "No job waits.", [
      ["Place", (j) => j.position ?? "–", "figure"], name, ...owner, ["Priority", (j) => j.priority, "figure"],
      ["Members", (j) => someOf(j.waiting_members, j), "figure"], ["GPUs", (j) => gpus(wantedMilli(j)), "figure"],
      ["Submitted", (j) => ago(j.submitted)], ["Expected start", expectedStart], reason]),
    show("Running", running, "No job runs.", [
      name, state, ...owner, ["Members", (j) => someOf(j.members.length || j.parts ? sum(j.members, isLive) : undefined, j), "figure"], ["GPUs", (j) => gpus(heldMilli(j)), "figure"],
      ["Attempt", (j) => j.attempt, "figure"], ["Started", (j) => ago(j.started)], ["Notes", ...reason.slice(1)]]),
    show("Not in line", deferred, "", [name, state, ...owner, ...size, ["Submitted", (j) => ago(j.submitted)], reason]),
    show("Periodic and parameterized", launchers, "", [name, state, ...owner, ["GPUs of a launch", (j) => gpus(j.gpu_milli), "figure"], ["Submitted", (j) => ago(j.submitted)]]),
    show("Ended or invalid", ended, "", [name, state, ...owner, ...size, ["Ended", (j) => ago(j.ended)], reason]),
  ];
}

// runsTable shows runs of the history.
export const runsTable = (app, { rows, ...rest }) =>
  table(app, {
    ...rest, rows, key: (run) => run.run,
    columns: [
      ["Job", (r) => [jobLink(r.namespace, r.id, r.run), nameOf(r)], "text lead"], state, ...ownerColumns(rows), ...size,
      ["Submitted", (r) => ago(r.submitted)], ["Time run", (r) => (r.run_seconds ? duration(r.run_seconds) : "–")],
      ["GPU-hours", (r) => number(r.booked_gpu_hours), "figure"], ["Used", usedPart, "figure"], reason,
    ],
  });
