// The end of one member's output: from its node while Nomad has the logs, and then from the history.
import { denied, missing } from "./api.js";
import { hasFailed } from "./attempts.js";
import { h } from "./dom.js";
import { isLive } from "./job-tables.js";
import { note } from "./parts.js";

// chosenMember is the one in the address, or else the first that failed in the newest attempt, or else that attempt's first.
export function chosenMember(app, attempts) {
  const all = attempts.flatMap((attempt) => attempt.members.map((member) => ({ ...member, attempt: attempt.number ?? member.attempt })));
  const newest = all.slice(0, attempts.find((attempt) => attempt.members.length)?.members.length);
  const failed = attempts[0]?.number === undefined ? undefined : newest.find(hasFailed);
  return all.find((member) => member.alloc_id === app.view.alloc) ?? failed ?? newest[0];
}

export function outputSources(app, { job, run, index }, member) {
  if (!member) return {};
  const query = { namespace: job.namespace, alloc: member.alloc_id };
  const fromNode = app.data.answer("output");
  return {
    output: { path: "job/output", query: { ...query, index }, every: isLive(member) ? 2000 : 10000, optional: true },
    kept: run && fromNode?.error && !denied(fromNode) && { path: "history/output", query: { ...query, run: run.run }, every: 10000, optional: true },
  };
}

// readable returns what a terminal would show of some bytes: no escape sequences, and only the last state of a progress bar.
function readable(base64) {
  const text = new TextDecoder().decode(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)));
  return text.replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, "").split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

const texts = new WeakMap();

function streams(output) {
  if (!texts.has(output)) texts.set(output, [["Standard error", output.stderr], ["Standard output", output.stdout]].map(([name, bytes]) => [name, bytes && readable(bytes)]));
  return texts.get(output).filter(([, text]) => text).map(([name, text]) =>
    h("div", { key: `${output.task}/${name}` },
      h("h3", null, name, output.task && h("span", { class: "quiet" }, ` of task ${output.task}`)),
      h("div", { class: "log", tabindex: 0, role: "region", "aria-label": name }, h("pre", null, text))));
}

export function outputCard(app, { index }, member) {
  const whose = index === undefined ? `rank ${member.rank}` : `member ${index}`;
  return h("section", { key: "output", id: "output", class: "card" },
    h("h2", null, `Output of ${whose}`, member.attempt > 0 && ` in attempt ${member.attempt}`),
    h("div", { key: member.alloc_id }, content(app, member, index)));
}

// isBeingRead tells whether the viewer has scrolled up in a log, or selected some of it.
function isBeingRead() {
  const selection = getSelection();
  return [...document.querySelectorAll(".log")].some((log) => log.scrollTop < -5 || (!selection.isCollapsed && selection.containsNode(log, true)));
}

// steadyAnswer is the node's latest, unless the text would move under a reader.
function steadyAnswer(app, member, index) {
  const [latest, last, key] = [app.data.answer("output"), app.scratch.output, `${member.alloc_id}/${index}`];
  if (last?.key === key && last.answer?.value && isBeingRead()) return { ...last.answer, paused: isLive(member) };
  app.scratch.output = { key, answer: latest };
  return latest;
}

function content(app, member, index) {
  const [fromNode, kept] = [steadyAnswer(app, member, index), app.data.answer("kept")];
  if (fromNode?.value) {
    const shown = fromNode.value.flatMap(streams);
    const cut = fromNode.value.some((output) => output.cut);
    return [
      shown,
      fromNode.error && h("p", { class: "warning" }, `This may be out of date: ${fromNode.error}`),
      fromNode.paused && note("New lines are kept back while you read. Scroll to the end, with nothing selected, to follow again."),
      cut && note("This is only the end of the log. ", h("code", null, "gangctl logs"), " prints all of it."),
      !cut && shown.length === 0 && note(isLive(member) ? "It has written nothing yet." : "It wrote nothing."),
    ];
  }
  if (kept?.value?.length) {
    const shown = kept.value.flatMap(streams);
    return [shown, note(shown.length ? "This is the end of the output, as the history has kept it." : "It wrote nothing.")];
  }
  if (!fromNode || (!kept && !app.data.settled())) return note("Loading…");
  if (!missing(fromNode)) return h("p", { class: "warning" }, fromNode.error);
  if (kept?.error) return note(`Nomad no longer has these logs, and the history gives none: ${kept.error}`);
  return note("Nomad no longer has these logs. The history keeps only the end of a failed member's output. ", h("code", null, "gangctl submit -output"), " keeps all in a file.");
}
