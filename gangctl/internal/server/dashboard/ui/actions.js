// Cancel, pause, resume and rerun. Each asks first, and is done with the viewer's own token.
import { request } from "./api.js";
import { h, patch } from "./dom.js";
import { hasEnded } from "./job-tables.js";
import { isOwn } from "./mine.js";
import { jobAddress } from "./parts.js";

function offered({ job, live, run }) {
  if (job.plain || job.parent) return [];
  // With the time, the controller refuses if the ID has come to stand for another job while the viewer thought it over.
  const byID = { id: job.id, submitted: live?.submitted };
  if (hasEnded(job) && job.state !== "invalid") {
    const query = live || !run ? byID : { run: run.run };
    const hasFailedMembers = job.failed_members?.length > 0 || run?.failed_indexes;
    return [
      { verb: "Rerun", route: "rerun", query, effect: `Its jobspec is submitted again, as your job${job.launcher ? ", and makes launches again" : ""}.` },
      hasFailedMembers && { verb: "Rerun failed members", route: "rerun", query: { ...query, failed: true }, effect: "The members that failed are submitted again, as your job." },
    ];
  }
  if (!live) return [];
  const mayPause = !job.launcher && job.state !== "invalid";
  return [
    job.paused && { verb: "Resume", route: "resume", query: byID, effect: "It goes back in line." },
    !job.paused && mayPause && { verb: "Pause", route: "pause", query: byID, effect: "Members that run are stopped, after any checkpoint signal. It stays out of line until it is resumed, and its commands then start afresh." },
    { verb: "Cancel job", route: "cancel", query: byID, danger: true, effect: job.launcher ? "It makes no more launches." : "Its members are stopped, and it doesn't run again." },
  ];
}

export function actions(app, shown) {
  const [viewer, list] = [app.session.value("viewer"), offered(shown).filter(Boolean)];
  if (!viewer || list.length === 0) return false;
  if (viewer.why_no_actions) return h("details", { class: "quiet", id: "actions" }, h("summary", null, "Actions are off"), `The cause: ${viewer.why_no_actions}.`);
  return h("div", { class: "controls", id: "actions" },
    list.map((action) => h("button", { key: action.verb, disabled: app.scratch.acting, onclick: () => act(app, shown.job, action) }, action.verb)));
}

// confirmed resolves to the viewer's answer. The safe button has the focus.
function confirmed(app, job, { verb, effect, danger }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-label", verb);
  patch(dialog, [
    h("h2", null, `${verb}: ${job.id}?`),
    h("p", null, effect),
    job.user && !isOwn(app, job) && h("p", { class: "warning" }, `This job belongs to ${job.user}.`),
    h("div", { class: "controls" },
      h("button", { autofocus: true, onclick: () => dialog.close() }, "Go back"),
      h("button", { class: danger ? "confirm alarm" : "confirm", onclick: () => dialog.close("yes") }, verb)),
  ].filter(Boolean));
  dialog.showModal();
  addEventListener("hashchange", () => dialog.close(), { once: true });
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

async function act(app, job, action) {
  if (!(await confirmed(app, job, action))) return;
  const { scratch } = app;
  scratch.acting = true;
  app.draw();
  const { value, error, status } = await request(`v1/job/${action.route}`, { namespace: job.namespace, ...action.query }, { method: "POST" });
  scratch.acting = false;
  if (error) scratch.notices = [["alarm", status === 0 || status >= 500 ? `It is unknown whether that was done: ${error}` : `That was refused: ${error}`]];
  else scratch.notices = [];
  if (value && action.route === "rerun" && scratch === app.scratch) {
    app.go(jobAddress({ namespace: job.namespace, id: value.id }));
    app.scratch.notices = [["good", "This is the rerun."], ...(value.warnings ?? []).map((text) => ["warning", text])];
  }
  app.data.expire();
  app.draw();
}
