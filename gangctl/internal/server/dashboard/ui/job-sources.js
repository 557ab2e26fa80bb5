// What the page of a job asks for. The controller knows a job while Nomad has it, and the history knows its earlier attempts and runs.
import { denied, missing } from "./api.js";
import { hasEnded } from "./job-tables.js";
import { isOwn } from "./mine.js";

// shownJob returns the job to show, with the controller's report as live and the history's as run. Either may be missing.
export function shownJob(app) {
  const [reported, run] = [app.data.value("live"), app.data.value("run")];
  const live = reported && (!app.view.run || reported.run === app.view.run) ? reported : undefined;
  // Of a job that Nomad no longer has, the controller knows little more than the outcome.
  const job = live?.type || !run ? live : { ...run, ...(live && hasEnded(live) && !hasEnded(run) && { state: live.state, reason: live.reason, ended: live.ended }) };
  return { job, live: live?.type ? live : undefined, run };
}

// A run that has ended changes little more, and that of a large array is much to read.
export const paceOf = (run) => (run && hasEnded(run) ? 10000 : 2000);

// notThere tells whether the first request has found no job. An address without a namespace may mean another than the default.
export const notThere = (app, answer) => missing(answer) || (denied(answer) && !app.view.namespace && !denied(app.data.answer("jobs")));

// jobSources finds a job by its ID, and failing that by its name, as gangctl does.
export function jobSources(app) {
  const { namespace = "default", id = app.view.name } = app.view;
  const answer = app.data.answer("live");
  const run = app.view.run ?? answer?.value?.run;
  // A job that has only waited has no run, and those in the history are earlier ones.
  const mayBeInHistory = run || missing(answer) || denied(answer) || (answer?.value && !answer.value.type);
  const unknown = !run && (missing(answer) || denied(answer)) && app.data.answer("run")?.error;
  const user = app.session.value("viewer")?.user;
  const optional = (path, query) => ({ path, query, optional: true });
  return {
    live: id && optional("job", { namespace, id, plain: true }),
    run: mayBeInHistory && { ...optional("history/job", run ? { namespace, run } : { namespace, id }), every: paceOf(app.data.value("run")) },
    jobs: unknown && optional("jobs", { namespace: app.view.namespace ?? "*" }),
    named: unknown && optional("history/job", { namespace, name: id }),
    ownNamed: unknown && user && optional("history/job", { namespace, name: id, user }),
  };
}

// namesake returns the job that the address stands for if no job has that ID: one with the ID in another namespace, or else the
// viewer's newest with the name, or else anybody's.
export function namesake(app) {
  if (!app.data.answer("jobs") || !app.data.settled() || !app.session.answer("viewer")) return undefined;
  const word = app.view.id ?? app.view.name;
  const jobs = [...(app.data.value("jobs") ?? []), app.data.value("named"), app.data.value("ownNamed")].filter((job) => job?.id === word || job?.name === word);
  return jobs.sort((a, b) => (b.id === word) - (a.id === word) || isOwn(app, b) - isOwn(app, a) || Date.parse(b.submitted) - Date.parse(a.submitted))[0];
}
