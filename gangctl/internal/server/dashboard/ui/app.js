// Picks the page that the address names, keeps its data fresh, and draws it.
import { login, parameters, request } from "./api.js";
import { setClock } from "./clock.js";
import { patch } from "./dom.js";
import { applyTheme, frame, narrow, status } from "./frame.js";
import { gpusPage } from "./gpus.js";
import { historyPage } from "./history.js";
import { jobPage } from "./job.js";
import { minePage } from "./mine.js";
import { arrive, changeAddress, keepingPlace } from "./place.js";
import { queuePage } from "./queue.js";
import { quotasPage } from "./quotas.js";
import { Sources } from "./sources.js";
import { timelinePage } from "./timeline.js";
import { usagePage } from "./usage.js";

// A page has a title, sources (the requests that it needs, by name), and render. Its sources may depend on each other's answers.
const pages = new Map(Object.entries({
  gpus: gpusPage, queue: queuePage, mine: minePage, history: historyPage, timeline: timelinePage, usage: usagePage, quotas: quotasPage, job: jobPage,
}));

const app = {
  nomad: "",
  // view is what the user has chosen on this page. It is kept in the address, so that Back, a reload and a link have it too.
  view: {},
  // scratch is the page's other state, which a reload may lose.
  scratch: {},
  data: new Sources(draw),
  // session has the answers that are the same on all pages.
  session: new Sources((name, answer) => {
    // An answer that was long on its way tells an old time.
    if (name === "health" && app.session.answer(name).took < 2000) setClock(answer.value?.time);
    draw();
  }),
  set(changes) {
    const query = parameters({ ...app.view, ...changes });
    app.view = Object.fromEntries(query);
    draw();
    changeAddress(`#/${app.name}${query.size ? `?${query}` : ""}`);
  },
  // go opens another page at once, as a link would.
  go(address) {
    history.pushState(null, "", address);
    route();
  },
  // restart forgets all data, as when the token changes.
  restart() {
    app.data.clear();
    app.session.clear();
    app.scratch = {};
    draw();
  },
  draw,
};

function ask() {
  app.session.want({ health: { path: "health" }, viewer: { path: "viewer", key: login(), every: 30000, optional: true } });
  // Queries have times in them, so they wait for the controller's clock.
  if (app.session.answer("health")) app.data.want(app.page.sources(app));
}

let shownStatus;

function draw() {
  ask();
  shownStatus = status(app).text;
  document.title = `${app.page.title(app)} · Caravan`;
  const complete = app.session.answer("health") && app.session.settled() && app.data.settled();
  keepingPlace(() => patch(document.getElementById("app"), frame(app)), complete);
}

function route() {
  const [, name, query] = location.hash.match(/^#\/(\w*)\??(.*)/) ?? [];
  const moved = app.page !== undefined;
  app.name = pages.has(name) ? name : "gpus";
  app.page = pages.get(app.name);
  app.view = Object.fromEntries(new URLSearchParams(query));
  app.scratch = {};
  app.data.clear();
  arrive();
  draw();
  if (moved) document.querySelector("main").focus({ preventScroll: true });
}

addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  const field = document.getElementById("search");
  if (event.key === "/" && field && !event.target.matches("input, select")) {
    event.preventDefault();
    field.focus();
  }
});

applyTheme();
route();
narrow.addEventListener("change", draw);
setInterval(() => (status(app).text === shownStatus ? ask() : draw()), 250);
app.nomad = (await request("ui/settings.json")).value?.nomad ?? "";
draw();
