// The page of all jobs: those that wait and why, those that run, and those that have ended.
import { h } from "./dom.js";
import { between, count, gpus, matches, number, sum } from "./format.js";
import { badge, expectedStart, jobLink, moment, search, table, tile } from "./parts.js";

const job = ["Job", (j) => [jobLink(j.namespace, j.id), j.name !== j.id && j.name && h("div", { class: "quiet" }, j.name)], "text"];
const owner = [["Namespace", (j) => j.namespace], ["Queue", (j) => j.queue]];
const size = [["Members", (j) => number(j.size), "figure"], ["GPUs", (j) => gpus(j.gpu_milli), "figure"]];
const state = ["State", (j) => badge(j.state)];
const reason = ["Reason", (j) => [j.reason, j.warnings?.map((text) => h("div", { class: "warning" }, text))], "text wide"];
const key = (j) => `${j.namespace}/${j.id}`;
const latest = (j) => Date.parse(j.ended ?? j.started ?? j.submitted);

export const queuePage = {
  title: () => "Queue",
  sources: () => ({ jobs: ["jobs", { namespace: "*" }] }),

  render(app, data) {
    const jobs = data.jobs
      .filter((j) => matches(app.view.search ?? "", [j.id, j.name, j.namespace, j.queue, j.state]))
      .sort((a, b) => latest(b) - latest(a));
    const place = (j) => j.position ?? Number.MAX_SAFE_INTEGER;
    const waiting = jobs.filter((j) => j.state === "queued").sort((a, b) => place(a) - place(b));
    const running = jobs.filter((j) => j.state === "starting" || j.state === "running");
    const ended = jobs.filter((j) => !["queued", "starting", "running"].includes(j.state));
    const invalid = sum(jobs, (j) => j.state === "invalid");
    const oldest = waiting.reduce((a, b) => (Date.parse(b.submitted) < Date.parse(a.submitted) ? b : a), waiting[0]);
    return [
      h("h1", { class: "hidden" }, "Queue"),
      h("dl", { class: "tiles" },
        tile("Waiting", number(waiting.length), `for ${count(sum(waiting, (j) => j.gpu_milli) / 1000, "GPU")}`),
        tile("Oldest waiting", oldest ? between(oldest.submitted) : "–", oldest && jobLink(oldest.namespace, oldest.id)),
        tile("Running", number(running.length), `asking for ${count(sum(running, (j) => j.gpu_milli) / 1000, "GPU")}`),
        tile("Invalid", number(invalid), "to be corrected", invalid > 0)),
      h("div", { class: "controls" }, search(app, "Find a job, namespace or queue")),
      table(app, {
        title: "Waiting", rows: waiting, key, empty: "No job waits.",
        columns: [["Place", (j) => j.position ?? "–", "figure"], job, ...owner, ["Priority", (j) => j.priority, "figure"], ...size,
          ["Submitted", (j) => moment(j.submitted)], ["Expected start", expectedStart], reason],
      }),
      table(app, {
        title: "Running", rows: running, key, empty: "No job runs.",
        columns: [job, state, ...owner, ...size, ["Attempt", (j) => j.attempt, "figure"], ["Started", (j) => moment(j.started)], ["Notes", ...reason.slice(1)]],
      }),
      table(app, {
        title: "Ended or invalid", rows: ended, key, empty: "None.",
        columns: [job, state, ...owner, ...size, ["Ended", (j) => moment(j.ended)], reason],
      }),
    ];
  },
};
