// The page of one job, with its members and attempts.
import { h } from "./dom.js";
import { between, count, duration, gpus, number } from "./format.js";
import { badge, expectedStart, jobLink, moment, nodeLink, nomadLink, table, tile } from "./parts.js";

// A job that Nomad no longer has lacks its type, and all else but its outcome.
export const jobPage = {
  title: (app) => app.query.get("id") ?? "Job",
  sources: (app) => ({ job: ["job", { namespace: app.query.get("namespace") ?? "default", id: app.query.get("id") ?? "" }] }),

  render: (app, { job }) => [
    h("h1", null, job.id, " ", badge(job.state)),
    h("p", { class: "quiet" },
      job.name !== job.id && job.name && `${job.name} · `,
      job.type ? `${job.type} job in namespace ${job.namespace}` : `Nomad no longer has this job of namespace ${job.namespace}`,
      job.parent && [" · part of ", jobLink(job.namespace, job.parent)],
      app.nomad && job.type && [" · ", nomadLink(app, "jobs", `${job.id}@${job.namespace}`, "Open in Nomad")]),
    job.reason && h("p", { class: ["failed", "invalid"].includes(job.state) ? "notice alarm" : "notice" }, job.reason),
    job.warnings?.map((text) => h("p", { class: "notice warning" }, text)),
    facts(job),
    job.type && [members(app, job), attempts(app, job)],
  ],
};

function facts(job) {
  const { parts } = job;
  return h("dl", { class: "tiles" },
    job.type && [
      tile("GPUs", gpus(job.gpu_milli), `for ${count(job.size, "member")}`),
      tile("Queue", job.queue || "–", `priority ${job.priority}${job.position ? `, place ${job.position}` : ""}`),
    ],
    tile("Attempt", job.attempt || "–", count(job.restarts, "restart") + (job.moves ? `, ${count(job.moves, "move")}` : "")),
    job.type ? tile("Submitted", moment(job.submitted)) : tile("Ended", moment(job.ended)),
    job.state === "queued" && tile("Expected start", expectedStart(job)),
    job.state !== "queued" && job.started &&
      tile("Run time", between(job.started, job.ended), job.walltime_seconds > 0 && `of at most ${duration(job.walltime_seconds)}`),
    job.exit_code > 0 && tile("Exit code", job.exit_code, "", true),
    parts && tile("Parts", number(parts.total), `${parts.queued} queued, ${parts.running} running, ${parts.succeeded} succeeded, ${parts.failed} failed`));
}

const members = (app, job) =>
  table(app, {
    title: "Members", rows: job.members ?? [], key: (m) => m.alloc_id, empty: "The job holds nothing.",
    columns: [
      ["Rank", (m) => (m.rank < 0 ? "–" : m.rank), "figure"], ["Group", (m) => m.group, "text"], ["Status", (m) => h("span", { class: m.status === "killed" ? "alarm" : "" }, m.status)],
      ["Node", (m) => nodeLink(m.node)],
      ["GPUs", (m) => m.gpus?.map((share) => h("div", null, `${share.milli} milli of `, h("code", null, share.uuid))), "text"],
      ["Allocation", (m) => nomadLink(app, "allocations", m.alloc_id, m.alloc_id.slice(0, 8))],
    ],
  });

function attempts(app, job) {
  const rows = [...(job.attempts ?? [])];
  if (job.attempt > 0 && job.state !== "queued" && !rows.some((a) => a.attempt === job.attempt)) {
    rows.push({ attempt: job.attempt, started: job.started, ended: job.ended, reason: job.reason || job.state });
  }
  return table(app, {
    title: "Attempts", rows: rows.reverse(), empty: "The job has not started yet.",
    columns: [
      ["Attempt", (a) => a.attempt, "figure"], ["Started", (a) => moment(a.started)],
      ["Lasted", (a) => (Date.parse(a.started) > 0 ? between(a.started, a.ended) : "–")], ["Outcome", (a) => a.reason, "text wide"],
    ],
  });
}
