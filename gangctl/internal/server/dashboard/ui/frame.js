// What surrounds every page: navigation, the controller's state, errors and the token form.
import { denied, hasToken, setToken } from "./api.js";
import { h } from "./dom.js";

const theme = () => localStorage.getItem("caravan-theme") ?? "system";

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

export function frame(app) {
  const answers = Object.keys(app.page.sources(app)).map((name) => [name, app.answers[name]]);
  const data = Object.fromEntries(answers.map(([name, answer]) => [name, answer?.value]));
  const refusal = answers.map(([, answer]) => answer).find(denied);
  const problems = new Set(answers.filter(([, answer]) => answer?.error && !denied(answer)).map(([, answer]) => answer.error));
  const ready = answers[0][1]?.value !== undefined;
  const health = app.answers.health?.value;
  if (health?.problem) problems.add(health.problem);
  return [
    header(app),
    h("main", { tabindex: -1 },
      h("div", { key: "problems", role: "alert" },
        [...problems].map((text) => h("p", { class: "notice alarm" }, text, ready && " – what is shown may be out of date."))),
      refusal && tokenForm(app, refusal),
      ready ? h("div", { key: app.name }, app.page.render(app, data)) : !answers[0][1] && h("p", { class: "quiet" }, "Loading…")),
  ];
}

function header(app) {
  const link = (name, text) => h("a", { href: `#/${name}`, "aria-current": app.name === name && "page" }, text);
  const choose = (event) => {
    localStorage.setItem("caravan-theme", event.target.value);
    applyTheme();
  };
  return h("header", null,
    h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "Caravan"),
    h("nav", { "aria-label": "Pages" }, link("gpus", "GPUs"), link("queue", "Queue"), link("quotas", "Quotas")),
    status(app.answers.health),
    hasToken() && h("button", { onclick: () => signIn(app, "") }, "Forget token"),
    h("select", { "aria-label": "Theme", value: theme(), onchange: choose },
      h("option", { value: "system" }, "System theme"), h("option", { value: "light" }, "Light"), h("option", { value: "dark" }, "Dark")));
}

function status(answer) {
  const health = answer?.value;
  let [kind, text] = ["", "Connecting"];
  if (answer?.error) [kind, text] = ["alarm", "No connection"];
  else if (health && !health.ok) [kind, text] = ["alarm", "Controller not healthy"];
  else if (health) [kind, text] = ["good", `Live · ${health.leader ? "leader" : "standby"} · v${health.version}`];
  return h("span", { class: `status ${kind}`, role: "status" }, text);
}

function signIn(app, token) {
  setToken(token);
  app.restart();
}

function tokenForm(app, refusal) {
  const submit = (event) => {
    event.preventDefault();
    signIn(app, event.target.elements.token.value.trim());
  };
  return h("form", { class: "card", onsubmit: submit },
    h("h2", null, hasToken() ? "This token may not see all of this page" : "A Nomad token is needed"),
    h("p", { class: "quiet" }, refusal.error),
    h("div", { class: "controls" },
      h("input", { name: "token", type: "password", autocomplete: "off", required: true, pattern: "[ -~]*", "aria-label": "Secret ID", placeholder: "Secret ID" }),
      h("button", null, "Use token")));
}
