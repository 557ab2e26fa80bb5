// The page of all jobs: those that wait and why, those that run, and those that have ended.
import { h } from "./dom.js";
import { between, count, number, sum, waitingText } from "./format.js";
import { heldMilli, jobTables, sections, wantedMilli } from "./job-tables.js";
import { jobLink, search, tile } from "./parts.js";

export const allJobs = { path: "jobs", query: { namespace: "*" } };

export const queuePage = {
  title: () => "Queue",
  sources: () => ({ jobs: allJobs }),

  render(app) {
    const jobs = sections(app.data.value("jobs"));
    return [
      h("h1", { class: "hidden" }, "Queue"),
      totals(jobs),
      h("div", { class: "controls" }, search(app, "Find a job, owner or queue")),
      jobTables(app, jobs),
    ];
  },
};

export function totals({ waiting, running, ended }) {
  const members = sum(waiting, (job) => job.waiting_members ?? 0);
  const gangs = sum(waiting, (job) => !job.waiting_members);
  const invalid = sum(ended, (job) => job.state === "invalid");
  const oldest = waiting.reduce((a, b) => (Date.parse(b.submitted) < Date.parse(a.submitted) ? b : a), waiting[0]);
  return h("dl", { class: "tiles" },
    tile("Waiting", number(members + gangs), waiting.length > 0 && `${waitingText(members, gangs)}, for ${count(sum(waiting, wantedMilli) / 1000, "GPU", 3)}`),
    tile("Oldest waiting", oldest ? between(oldest.submitted) : "–", oldest && jobLink(oldest.namespace, oldest.id)),
    tile("Running", count(running.length, "job"), `with ${count(sum(running, heldMilli) / 1000, "GPU", 3)}`),
    tile("Invalid", number(invalid), "to be corrected", invalid > 0));
}
