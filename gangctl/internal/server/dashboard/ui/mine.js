// The page of the viewer's own jobs.
import { hasToken, login, setLogin } from "./api.js";
import { h } from "./dom.js";
import { matches } from "./format.js";
import { jobTables, runsTable, sections } from "./job-tables.js";
import { historyLink, note, search } from "./parts.js";
import { allJobs, totals } from "./queue.js";

const mostRuns = 20;

// isOwn also knows a job that was submitted before the controller had seen the viewer's token.
export function isOwn(app, job) {
  const viewer = app.session.value("viewer");
  return Boolean(job.user) && (job.user === viewer?.user || job.user === viewer?.accessor);
}

export const minePage = {
  title: () => "My jobs",

  sources(app) {
    const user = app.session.value("viewer")?.user;
    return { jobs: allJobs, past: user && { path: "history", query: { user, state: "succeeded,failed,cancelled", limit: mostRuns }, every: 5000, optional: true } };
  },

  render(app) {
    const viewer = app.session.value("viewer");
    if (!viewer) return note(app.session.answer("viewer")?.error ?? "Loading…");
    if (!viewer.user) return viewer.acls ? note("This token has no name, so no job is its own.") : nameForm(app);
    const jobs = sections(app.data.value("jobs").filter((job) => isOwn(app, job)));
    const listed = new Set(jobs.ended.map((job) => job.run));
    const [past, words] = [app.data.answer("past"), app.view.search];
    return [
      h("h1", null, `Jobs of ${viewer.user}`),
      viewer.acls && !hasToken() && note("You have given no token, so these are the jobs that were submitted without one."),
      totals(jobs),
      h("div", { class: "controls" }, search(app, "Find a job"), !viewer.acls && h("button", { onclick: () => rename(app, "") }, "I am somebody else")),
      jobTables(app, jobs),
      past?.error && note(past.error),
      past?.value && runsTable(app, {
        title: "Earlier jobs", rows: past.value.runs.filter((run) => !listed.has(run.run)), empty: "None.",
        filter: words && ((run) => matches(words, [run.id, run.name, run.queue, run.state])),
        below: historyLink({ user: viewer.user, search: words }, "All of your history"),
      }),
    ];
  },
};

function rename(app, name) {
  setLogin(name);
  app.restart();
}

function nameForm(app) {
  const submit = (event) => {
    event.preventDefault();
    rename(app, event.target.elements.login.value.trim());
  };
  const owners = new Set(app.data.value("jobs").map((job) => job.user).filter(Boolean));
  return h("form", { class: "card", onsubmit: submit },
    h("h2", null, "Who are you?"),
    note("Nomad has no ACLs here, so jobs belong to the login names under which they were submitted. One from plain nomad job run has none. This browser remembers yours."),
    login() && h("p", { class: "alarm" }, `"${login()}" can't be a login name.`),
    h("div", { class: "controls" },
      h("input", { name: "login", list: "owners", required: true, maxlength: 100, "aria-label": "Login name", placeholder: "Login name" }),
      h("datalist", { id: "owners" }, [...owners].map((name) => h("option", null, name))),
      h("button", null, "Show my jobs")));
}
