// What surrounds every page: navigation, the controller's state, errors and the token form.
import { denied, hasToken, setToken, unknownToken } from "./api.js";
import { h } from "./dom.js";

// narrow matches a phone's screen, as the style sheets do.
export const narrow = matchMedia("(max-width: 900px)");

const theme = () => localStorage.getItem("caravan-theme") ?? "system";

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

export function frame(app) {
  const [health, answers] = [app.session.answer("health"), app.data.required()];
  const refusal = app.data.refusal() ?? [app.session.answer("viewer")].find(unknownToken);
  const problems = new Set([health, ...answers].filter((answer) => answer?.error && !denied(answer)).map((answer) => answer.error));
  if (health?.value?.problem) problems.add(health.value.problem);
  if (isSilent(app)) problems.add("The controller doesn't answer");
  const ready = health && !unknownToken(refusal) && answers.every((answer) => answer?.value !== undefined);
  return [
    header(app),
    h("main", { tabindex: -1 },
      h("div", { key: "problems", role: "alert" },
        [...problems].map((text) => h("p", { class: "notice alarm" }, text, ready && " – what is shown may be out of date."))),
      (refusal || app.scratch.asksForToken) && tokenForm(app, refusal),
      ready ? h("div", { key: app.name }, app.page.render(app)) : !refusal && !problems.size && h("p", { class: "quiet" }, "Loading…")),
  ];
}

const links = { gpus: "GPUs", queue: "Queue", mine: "My jobs", history: "History", timeline: "Timeline", usage: "Usage", quotas: "Quotas" };

function header(app) {
  const link = ([name, text]) => h("a", { href: `#/${name}`, "aria-current": app.name === name && "page" }, text);
  const choose = (event) => {
    localStorage.setItem("caravan-theme", event.target.value);
    applyTheme();
  };
  const askForToken = () => {
    app.scratch.asksForToken = true;
    app.draw();
    document.querySelector("[name=token]").focus();
  };
  const [viewer, { kind, text }] = [app.session.value("viewer"), status(app)];
  return h("header", null,
    h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "Caravan"),
    h("nav", { "aria-label": "Pages" }, Object.entries(links).map(link)),
    h("span", { class: `status ${kind}`, role: "status" }, text),
    hasToken() && h("button", { title: viewer?.user, onclick: () => signIn(app, "") }, "Forget token"),
    !hasToken() && viewer?.acls && h("button", { onclick: askForToken }, "Use a token"),
    h("select", { "aria-label": "Theme", value: theme(), onchange: choose },
      h("option", { value: "system" }, "System theme"), h("option", { value: "light" }, "Light"), h("option", { value: "dark" }, "Dark")));
}

// A frozen controller takes connections, and then says nothing.
const isSilent = (app) => app.session.silence() > 3000;

export function status(app) {
  const answer = app.session.answer("health");
  if (answer?.error) return { kind: "alarm", text: "No connection" };
  if (isSilent(app)) return { kind: "alarm", text: "No answer" };
  if (!answer) return { kind: "", text: "Connecting" };
  if (!answer.value.ok) return { kind: "alarm", text: "Controller not healthy" };
  // A standby is healthy even if its leader is not.
  if (app.data.required().some((data) => data?.status === 503)) return { kind: "alarm", text: "Not updating" };
  if (app.data.silence() > 5000) return { kind: "warning", text: "Slow to answer" };
  return { kind: "good", text: `Live · ${answer.value.leader ? "leader" : "standby"} · v${answer.value.version}` };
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
  let heading = hasToken() ? "This token may not see all of this page" : "A Nomad token is needed";
  if (unknownToken(refusal)) heading = "Nomad doesn't know this token";
  return h("form", { key: "token", class: "card", onsubmit: submit },
    h("h2", null, heading),
    h("p", { class: "quiet" }, unknownToken(refusal) ? "It is mistyped, has expired or was deleted. Give its secret ID, not its accessor ID." : refusal?.error),
    h("div", { class: "controls" },
      h("input", { name: "token", type: "password", autocomplete: "off", required: true, pattern: "[ -~]*", "aria-label": "Secret ID", placeholder: "Secret ID" }),
      h("button", null, "Use token")));
}
