// A job's attempts with their members, put together from the controller's report and the history's.
import { h } from "./dom.js";
import { between, count, gpus, number, percent, sum } from "./format.js";
import { hasEnded, isLive } from "./job-tables.js";
import { ago, card, isTime, nodeLink, nomadLink, note } from "./parts.js";
import { rowsTable } from "./table.js";

// attemptsOf returns them newest first. The number 0 stands for all starts that were rolled back.
export function attemptsOf({ job, live, run, index }) {
  const attempts = new Map();
  // The replicas of a service count their own attempts, and a plain job has none. Their members are shown together.
  const together = index === undefined && (job.plain || (job.parts && job.type === "service"));
  const attempt = (n) => {
    const number = together ? undefined : n;
    if (!attempts.has(number)) attempts.set(number, { number, members: new Map() });
    return attempts.get(number);
  };
  const homes = new Map();
  for (const booking of run?.bookings ?? []) {
    const own = attempt(booking.attempt);
    own.members.set(booking.alloc_id, booking);
    homes.set(booking.alloc_id, own);
    if (!together) Object.assign(own, { started: booking.started, reason: booking.cause });
  }
  for (const member of live?.members ?? []) {
    const own = homes.get(member.alloc_id) ?? attempt(live.attempt);
    own.members.set(member.alloc_id, { ...own.members.get(member.alloc_id), ...member, rank: index ?? member.rank });
    if (!together) own.started ??= live.started;
  }
  for (const ended of together ? [] : [...(live?.attempts ?? []), ...(run?.attempts ?? [])].filter((a) => a.attempt > 0)) {
    const own = attempt(ended.attempt);
    Object.assign(own, { started: ended.started, ended: ended.ended, reason: ended.reason || ended.cause || own.reason });
  }
  const order = (a, b) => isLive(b) - isLive(a) || a.rank - b.rank;
  return [...attempts.values()]
    .map((a) => ({ ...a, members: [...a.members.values()].sort(together ? order : (x, y) => x.rank - y.rank) }))
    .sort((a, b) => b.number - a.number);
}

export const hasFailed = (member) => member.status === "failed" || (member.exit_code > 0 && !["stopped", "killed"].includes(member.status));

const mostAttempts = 10;

export function attemptCards(app, subject, attempts, chosen) {
  if (attempts.length === 0) return app.data.settled() && withoutAttempts(subject);
  const shown = app.view.attempts === "all" ? attempts : attempts.slice(0, mostAttempts);
  return [
    shown.map((attempt) => attemptCard(app, subject, attempt, chosen)),
    shown.length < attempts.length && h("p", null, h("button", { onclick: () => app.set({ attempts: "all" }) }, `Show ${count(attempts.length - shown.length, "earlier attempt")}`)),
  ];
}

function withoutAttempts({ job, live, run, index }) {
  const own = live ?? run;
  // Nothing is known of the attempts of a collected job, or of an array's member, without the history.
  if (!own || own.attempt > 0 || job.plain) return false;
  const what = index === undefined ? "The job" : `Member ${index}`;
  return card("Attempts", note(hasEnded(own) ? `${what} never started.` : `${what} has not started yet.`));
}

function attemptCard(app, { job, index }, attempt, chosen) {
  const { number: n, members, started } = attempt;
  const lastExit = members.length && members.every((m) => m.until) && members.map((m) => m.until).sort().at(-1);
  const ended = attempt.ended ?? (lastExit || undefined);
  const title = n === undefined ? "Members" : n === 0 ? "Starts that were rolled back" : `Attempt ${n}`;
  const lasted = isTime(started) && n > 0 && ["Started ", ago(started), ended ? `, and ran for ${between(started, ended)}. ` : ". "];
  const show = (member) => () => {
    app.set({ alloc: member.alloc_id });
    document.getElementById("output")?.scrollIntoView({ block: "nearest" });
  };
  return h("section", { key: title, class: "card" },
    h("h2", null, title, index !== undefined && ` of member ${index}`),
    (lasted || attempt.reason) && note(lasted, attempt.reason && `Its end: ${attempt.reason}`),
    members.length === 0 ? note("Its members are not known.") : rowsTable(app, {
      title, rows: members, key: (m) => m.alloc_id,
      columns: [
        ["Rank", (m) => (m.rank < 0 ? "–" : m.rank), "figure"], ["Group", (m) => m.group], n === undefined && !job.plain && ["Attempt", (m) => m.attempt, "figure"],
        ["Status", (m) => h("span", { class: hasFailed(m) || m.status === "killed" ? "alarm" : "" }, m.status)],
        ["Exit code", (m) => h("span", { class: hasFailed(m) ? "alarm" : "" }, m.exit_code ?? "–"), "figure"],
        ["Node", (m) => nodeLink(m.node)], ["GPUs", (m) => shares(m.gpus)], ["Used", use, "figure"],
        members.some((m) => m.ports) && ["Address", (m) => Object.entries(m.ports ?? {}).map(([label, address]) => h("div", null, `${address} (${label})`))],
        ["Allocation", (m) => nomadLink(app, "allocations", m.alloc_id, m.alloc_id.slice(0, 8))],
        ["Output", (m) => h("button", { class: "small", "aria-pressed": `${m.alloc_id === chosen?.alloc_id}`, "aria-label": `Output of rank ${m.rank}`, onclick: show(m) }, "Output")],
      ],
    }));
}

const shares = (list) =>
  h("span", { title: list.map((share) => `${number(share.milli)} milli of ${share.uuid}`).join("\n") }, gpus(sum(list, (share) => share.milli)));

// use is the latest sample of a member that runs, and otherwise its mean.
function use(member) {
  const sampled = member.gpus.filter((share) => share.use_percent !== undefined);
  if (sampled.length) return percent(sum(sampled, (share) => Math.min(share.milli, 10 * share.use_percent)), sum(sampled, (share) => share.milli));
  if (member.gpus.length === 0) return "–";
  return member.sampled_gpu_hours > 0 ? percent(member.used_gpu_hours, member.sampled_gpu_hours) : "unknown";
}
