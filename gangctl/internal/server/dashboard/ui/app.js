// Picks the page that the address names, keeps its data fresh, and draws it.
import { denied, get } from "./api.js";
import { patch } from "./dom.js";
import { applyTheme, frame } from "./frame.js";
import { gpusPage } from "./gpus.js";
import { jobPage } from "./job.js";
import { queuePage } from "./queue.js";
import { quotasPage } from "./quotas.js";

// A page has a title, sources (the requests that it needs, by name), render, and perhaps
// follow, which fetches what depends on the drawn page.
const pages = new Map(Object.entries({ gpus: gpusPage, queue: queuePage, quotas: quotasPage, job: jobPage }));

const app = {
  nomad: "",
  // view is what the user has set on this page, and answers has each source's last answer.
  view: {},
  answers: {},
  set(changes) {
    Object.assign(app.view, changes);
    draw();
  },
  // restart forgets all data, as when the token changes.
  restart() {
    app.answers = {};
    app.view = {};
    draw();
    refresh();
  },
};

function draw() {
  document.title = `${app.page.title(app)} · Caravan`;
  patch(document.getElementById("app"), frame(app));
}

let timer;
let generation = 0;

async function refresh() {
  clearTimeout(timer);
  const mine = ++generation;
  const began = performance.now();
  const sources = Object.entries({ health: ["health"], ...app.page.sources(app) });
  const answers = await Promise.all(sources.map(([, [path, query]]) => get(`../v1/${path}`, query)));
  if (mine !== generation) return;
  sources.forEach(([name], i) => {
    // What was known stays on the page through an outage, but not once it is refused or gone.
    const keep = !denied(answers[i]) && answers[i].status !== 404;
    app.answers[name] = { value: keep ? app.answers[name]?.value : undefined, ...answers[i] };
  });
  // A large cluster or a slow controller is asked less often.
  const schedule = () => {
    clearTimeout(timer);
    timer = setTimeout(() => document.hidden || refresh(), Math.min(15000, Math.max(2000, 5 * (performance.now() - began))));
  };
  try {
    draw();
  } finally {
    schedule();
  }
  app.page.follow?.(app);
}

function route() {
  const [, name, query] = location.hash.match(/^#\/(\w*)\??(.*)/) ?? [];
  const moved = app.page !== undefined;
  app.name = pages.has(name) ? name : "gpus";
  app.page = pages.get(app.name);
  app.query = new URLSearchParams(query);
  app.restart();
  if (moved) document.querySelector("main").focus();
}

addEventListener("hashchange", route);
addEventListener("scrollend", () => app.page?.follow?.(app));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("keydown", (event) => {
  const field = document.getElementById("search");
  if (event.key === "/" && field && !event.target.matches("input, select")) {
    event.preventDefault();
    field.focus();
  }
});

applyTheme();
app.nomad = (await get("settings.json")).value?.nomad ?? "";
route();
