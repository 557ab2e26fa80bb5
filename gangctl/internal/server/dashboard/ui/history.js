// The page that searches the history.
import { h } from "./dom.js";
import { runsTable } from "./job-tables.js";
import { choice, chosen, note, search } from "./parts.js";
import { periodControls, periods, periodSource } from "./period.js";

const options = { ...periods, all: { text: "All time", times: () => [] } };
const states = { any: "Any state", failed: "Failed", succeeded: "Succeeded", cancelled: "Cancelled", running: "Not ended" };
const firstPage = { after: "" };

export const historyPage = {
  title: () => "History",

  sources(app) {
    const state = chosen(app, "state", states);
    const query = { search: settledSearch(app), user: app.view.user, state: state !== "any" && state, after: app.view.after, limit: 100 };
    return { runs: periodSource(app, options, { path: "history", query, every: 5000, keep: true, optional: "unless denied" }) };
  },

  render(app) {
    const { value: page, error } = app.data.answer("runs") ?? {};
    const turn = (after) => {
      app.set({ after });
      scrollTo(0, 0);
    };
    return [
      h("h1", { class: "hidden" }, "History"),
      h("div", { class: "controls" },
        search(app, "Find a job, owner or queue", firstPage), choice(app, "state", "State", states, firstPage), periodControls(app, options, firstPage),
        app.view.user && h("button", { onclick: () => app.set({ user: "", ...firstPage }) }, `Only those of ${app.view.user} ✕`)),
      error && !app.data.refusal() && h("p", { class: "notice alarm" }, error),
      page?.warnings?.map((text) => h("p", { class: "notice warning" }, text)),
      page ? runsTable(app, {
        title: "Runs", rows: page.runs, empty: "No run in this period matches. A job enters the history when it starts or ends.",
        below: h("div", { class: "controls" },
          app.view.after && h("button", { key: "newest", onclick: () => turn("") }, "Newest"),
          page.next && h("button", { key: "older", onclick: () => turn(page.next) }, "Older")),
      }) : !error && note("Loading…"),
    ];
  },
};

// settledSearch follows the search field once the typing has paused, since each search reads the database.
function settledSearch({ view, scratch }) {
  const words = view.search ?? "";
  if (words !== scratch.typed) Object.assign(scratch, { typed: words, typedAt: performance.now() });
  if (scratch.searched === undefined || performance.now() - scratch.typedAt > 200) scratch.searched = words;
  return scratch.searched;
}
