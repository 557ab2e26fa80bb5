// The page of one job: how it stands and why, its output, its attempts and its use of its GPUs.
import { actions } from "./actions.js";
import { denied, missing } from "./api.js";
import { arrayGrid, chosenTask, isArray, taskSources } from "./array.js";
import { attemptCards, attemptsOf } from "./attempts.js";
import { h } from "./dom.js";
import { count, duration, gpus, number } from "./format.js";
import { jobSources, namesake, notThere, shownJob } from "./job-sources.js";
import { useCard } from "./job-use.js";
import { chosenMember, outputCard, outputSources } from "./output.js";
import { ago, badge, expectedStart, historyLink, jobAddress, jobLink, nomadLink, note, stateOf, tile, usedPart } from "./parts.js";
import { table } from "./table.js";

// subjectOf returns the reports whose attempts and output are shown. For an array they are those on its chosen member.
function subjectOf(app, shown) {
  if (!isArray(shown)) return shown;
  const index = chosenTask(app, shown)?.index;
  return { job: shown.job, live: app.data.value("taskLive"), run: app.data.value("taskRun"), index };
}

export const jobPage = {
  title: (app) => shownJob(app).job?.id ?? app.view.id ?? "Job",

  sources(app) {
    const [shown, sources] = [shownJob(app), jobSources(app)];
    // Errors of the first request are the whole page's, unless they only say that the history may know more.
    if (sources.live && !notThere(app, app.data.answer("live"))) sources.live.optional = false;
    if (!shown.job) return sources;
    const subject = subjectOf(app, shown);
    return {
      ...sources, ...(isArray(shown) && taskSources(app, shown)), ...outputSources(app, subject, chosenMember(app, attemptsOf(subject))),
      use: shown.run && { path: "history/job/use", query: { namespace: shown.job.namespace, run: shown.run.run }, every: 5000, optional: true },
    };
  },

  render(app) {
    const shown = shownJob(app);
    const { job, live, run } = shown;
    if (!job) return notFound(app);
    const subject = subjectOf(app, shown);
    const attempts = attemptsOf(subject);
    const member = chosenMember(app, attempts);
    const historyError = !missing(app.data.answer("run")) && app.data.answer("run")?.error;
    const unknownMember = subject.index !== undefined && !subject.live && !subject.run && !["queued", "paused", "cancelled"].includes(chosenTask(app, shown).state);
    return [
      h("div", { class: "title" }, h("h1", null, job.id, " ", badge(stateOf(job))), actions(app, shown)),
      about(app, shown),
      app.scratch.notices?.map(([kind, text]) => h("p", { class: `notice ${kind}`, role: "status" }, text)),
      job.plain && h("p", { class: "notice" }, "This is a plain job: it lacks the hold, so Nomad schedules it alone. Caravan only counts its GPUs."),
      job.reason && h("p", { class: ["failed", "invalid"].includes(job.state) ? "notice alarm" : "notice" }, job.reason),
      job.warnings?.map((text) => h("p", { class: "notice warning" }, text)),
      facts(job, run),
      run?.command && h("p", { key: "command", class: "command" }, h("code", null, run.command.map(quoted).join(" "))),
      isArray(shown) && arrayGrid(app, shown),
      member && outputCard(app, subject, member),
      job.launcher ? launches(app, job) : attemptCards(app, subject, attempts, member),
      unknownMember && app.data.settled() && note("Nothing more is known of this member. ", h("code", null, `gangctl logs -rank ${subject.index}`), " prints any output that Nomad still has."),
      historyError && note(`Earlier attempts' members and the use of GPUs are unknown: ${historyError}`),
      run && !job.parent && job.gpu_milli > 0 && job.started && useCard(app),
      changes(app, job, subject),
      !live && !run && !historyError && app.data.settled() && note("The history has nothing more on this job."),
    ];
  },
};

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

function notFound(app) {
  const found = namesake(app);
  if (found) location.replace(jobAddress({ ...app.view, name: "", namespace: found.namespace, id: found.id }));
  if (found || !app.data.settled()) return note("Loading…");
  const [word, history] = [app.view.id ?? app.view.name ?? app.view.run ?? "", app.data.answer("run")];
  const problem = history?.error && !missing(history) && !denied(history) && `It may have been collected: ${history.error}`;
  return h("p", { class: "notice alarm" }, app.view.run ? `The history has no such run of "${word}". ` : `There is no job with the ID or the name "${word}". `, problem, " ", historyLink({ search: word }, "Search the history"));
}

function about(app, { job, live }) {
  const latest = app.data.value("live");
  const superseded = app.view.run && latest?.type && !live;
  return note(
    job.name && job.name !== job.id && `${job.name} · `,
    `${job.type ?? ""} job${job.user ? ` of ${job.user}` : ""} in namespace ${job.namespace}`,
    job.parent && [" · part of ", jobLink(job.namespace, job.parent)],
    superseded ? [" · an earlier run of ", jobLink(job.namespace, job.id)] : !live && " · Nomad no longer has this job",
    app.nomad && live && [" · ", nomadLink(app, "jobs", `${job.id}@${job.namespace}`, "Open in Nomad")]);
}

function facts(job, run) {
  const walltime = job.walltime_seconds > 0 && `walltime ${duration(job.walltime_seconds)}${job.parts ? " a member" : ""}`;
  const { parts } = job;
  return h("dl", { class: "tiles" },
    job.size > 0 && tile(job.launcher ? "GPUs of a launch" : "GPUs", gpus(job.gpu_milli), `for ${parts ? "all " : ""}${count(job.size, "member")}`),
    job.queue && tile("Queue", job.queue, `priority ${job.priority}${job.position ? `, place ${job.position}` : ""}`),
    job.attempt > 0 && !parts && tile("Attempt", job.attempt, count(job.restarts, "restart") + (job.moves ? `, ${count(job.moves, "move")}` : "")),
    job.type && tile("Submitted", ago(job.submitted), job.started && ["started ", ago(job.started)]),
    job.ended && tile("Ended", ago(job.ended)),
    job.state === "queued" && !job.paused && !job.plain && tile("Expected start", expectedStart(job), job.may_start_later && "an array ahead has many members left"),
    job.run_seconds > 0 && tile("Time run", duration(job.run_seconds), walltime),
    run?.booked_gpu_hours > 0 && tile("GPU-hours", number(run.booked_gpu_hours, 3), run.used_gpu_hours === null ? "use unknown" : ["used: ", usedPart(run)]),
    job.exit_code > 0 && tile("Exit code", job.exit_code, job.signal && `signal ${job.signal}`, true),
    parts && job.type === "service" && tile("Replicas", number(parts.total), `${parts.running} run, ${parts.queued} wait, ${parts.failed} failed`));
}

const launches = (app, job) =>
  table(app, {
    title: "Launches", rows: job.launches ?? [], key: (launch) => launch.id, empty: "Nomad has no launch of it now.",
    columns: [
      ["Launch", (l) => jobLink(job.namespace, l.id), "text lead"], ["State", (l) => badge(l.state)], ["Submitted", (l) => ago(l.submitted)], ["Reason", (l) => l.reason, "text wide"],
    ],
    below: historyLink({ search: `${job.id}/` }, "Earlier launches in the history"),
  });

// The requeue of an array's member is recorded with that member.
function changes(app, job, { live, run, index }) {
  const ofMember = index === undefined ? [] : ((live ?? run)?.changes ?? []).filter((change) => change.action === "requeue");
  const rows = [...(job.changes ?? []), ...ofMember.map((change) => ({ ...change, detail: `member ${index}` }))];
  return rows.length > 0 && table(app, {
    title: "Changes", rows: rows.sort((a, b) => Date.parse(b.time) - Date.parse(a.time)),
    columns: [["When", (c) => ago(c.time)], ["By", (c) => c.user || "unknown"], ["Action", (c) => [c.action, c.detail && `: ${c.detail}`], "text wide"]],
  });
}
