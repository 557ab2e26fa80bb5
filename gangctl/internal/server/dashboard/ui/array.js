// An array as a grid of its members' states.
import { arrows } from "./arrows.js";
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { paceOf } from "./job-sources.js";
import { hasEnded } from "./job-tables.js";
import { card, note, stateOf } from "./parts.js";

const states = ["failed", "running", "stopping", "starting", "queued", "paused", "succeeded", "cancelled", "invalid"];
const cellsAtOnce = 1000;

export const isArray = ({ live, run }) => Boolean(live ? live.array : run?.member_indexes);

// indexes reads a list such as "4,17-19".
function* indexes(list = "") {
  for (const [, first, last = first] of list.matchAll(/(\d+)(?:-(\d+))?/g)) {
    for (let index = Number(first); index <= Number(last); index++) yield index;
  }
}

const listed = new WeakMap();

// tasksOf returns the members by their indexes, as the controller or else the history reports them.
function tasksOf(app, { live, run }) {
  const report = live ? app.data.value("tasks") : run;
  if (!report) return [];
  if (!listed.has(report)) {
    const tasks = new Map();
    const lists = live
      ? Object.entries({ queued: report.waiting, paused: report.paused, succeeded: report.succeeded, failed: report.failed, cancelled: report.cancelled })
      : [["cancelled", run.cancelled_indexes], ...Object.entries(run.member_indexes), ["failed", run.failed_indexes]];
    const codes = live ? (report.exit_codes ?? {}) : Object.fromEntries((run.failed_members ?? []).map((m) => [m.index, m.exit_code]));
    for (const [state, list] of lists) for (const index of indexes(list)) tasks.set(index, { index, state, exit_code: codes[index] });
    for (const task of report.tasks ?? []) tasks.set(task.index, { ...task, state: stateOf(task) });
    listed.set(report, [...tasks.values()].sort((a, b) => a.index - b.index));
  }
  return listed.get(report);
}

// chosenTask is the one in the address, or else the first that failed, or else the first that ran when the page was opened.
export function chosenTask(app, shown) {
  const tasks = tasksOf(app, shown);
  const first = (state) => tasks.find((task) => task.state === state);
  app.scratch.firstRunning ??= first("running")?.index;
  const withIndex = (index) => tasks.find((task) => `${task.index}` === `${index}`);
  return withIndex(app.view.member) ?? first("failed") ?? withIndex(app.scratch.firstRunning) ?? tasks[0];
}

export function taskSources(app, shown) {
  const [{ namespace, id }, task] = [shown.job, chosenTask(app, shown)];
  return {
    tasks: shown.live && { path: "job/tasks", query: { namespace, id }, optional: true },
    // A reused member's job goes on to other tasks, so its report is only good for the one that it had.
    taskLive: task?.job && { path: "job", query: { namespace, id: task.job }, key: `${task.job}/${task.index}`, optional: true },
    taskRun: task && shown.run && { path: "history/job", query: { namespace, run: shown.run.run, index: task.index }, every: paceOf(app.data.value("taskRun")), optional: true },
  };
}

export function arrayGrid(app, shown) {
  const [all, chosen] = [tasksOf(app, shown), chosenTask(app, shown)];
  if (all.length === 0) return card("Members", note(app.data.answer("tasks")?.error ?? "Loading…"));
  const byState = Map.groupBy(all, (task) => task.state);
  const only = byState.has(app.view.only) && app.view.only;
  const tasks = only ? byState.get(only) : all;
  const cells = tasks.slice(0, Number(app.view.cells) || cellsAtOnce);
  const stop = cells.includes(chosen) ? chosen : cells[0];
  const filter = (state) =>
    h("button", { key: state, class: "small", "aria-pressed": `${state === only}`, onclick: () => app.set({ only: state !== only && state }) },
      h("i", { class: `swatch cell-${state}` }), `${number(byState.get(state).length)} ${state}`);
  const cell = (task) => {
    const label = describe(task);
    return h("button", { key: task.index, class: `cell cell-${task.state}`, "data-index": task.index, title: label, "aria-label": label, "aria-pressed": `${task === chosen}`, tabindex: task === stop ? 0 : -1 }, task.index);
  };
  const choose = (event) => event.target.dataset.index && app.set({ member: event.target.dataset.index, alloc: "" });
  // The history has no run of a member that was never next in line.
  const unlisted = shown.job.size - all.length;
  return card("Members",
    h("div", { class: "controls" }, states.filter((state) => byState.has(state)).map(filter),
      unlisted > 0 && h("span", { class: "quiet" }, `${count(unlisted, "more member")} ${hasEnded(shown.job) ? "never started" : "not started"}`)),
    h("div", { class: "grid", role: "group", "aria-label": "Members; the arrow keys move", onclick: choose, onkeydown: arrows(".cell") }, cells.map(cell)),
    cells.length < tasks.length && h("p", null, h("button", { onclick: () => app.set({ cells: cells.length + 5 * cellsAtOnce }) }, `Show more of ${number(tasks.length - cells.length)} others`)),
    h("p", { id: "member" }, describe(chosen), chosen.reason && `: ${chosen.reason}`));
}

const describe = (task) => `Member ${task.index}, ${task.state}${task.exit_code ? ` with exit code ${task.exit_code}` : ""}`;
