// The rows of the timeline. A node's lane has a row for each of its GPUs, in which shares lie above each other.
import { across } from "./chart.js";
import { now } from "./clock.js";
import { h } from "./dom.js";
import { clockTime } from "./format.js";
import { colour, jobAddress, nodeLink } from "./parts.js";

export const overlaps = (period, from, to) => to >= period.since && from <= period.until;

export const lane = (key, label, content, rows = 1) =>
  h("div", { key, class: "lane" }, h("div", { class: "label" }, label), h("div", { class: "track", style: `--rows: ${rows}` }, content));

// stack gives each share of one GPU the lowest offset, in milli, that is free when it begins.
function stack(shares) {
  let current = [];
  for (const share of shares.sort((a, b) => a.from - b.from)) {
    current = current.filter((other) => other.to > share.from).sort((a, b) => a.offset - b.offset);
    const offset = current.reduce((at, other) => (other.offset < at + share.milli ? Math.max(at, other.offset + other.milli) : at), 0);
    share.offset = Math.min(offset, 1000 - share.milli);
    current.push(share);
  }
  return shares;
}

export function nodeLane(node, { spans, period, deadlines, reserved, present }) {
  const shares = spans.flatMap((span) => span.gpus.map((share) => ({ ...share, span, from: Date.parse(span.from), to: Date.parse(span.until) || now() })));
  const byGPU = Map.groupBy(shares, (share) => share.uuid);
  const uuids = [...new Set([...node.gpus.map((gpu) => gpu.uuid), ...[...byGPU.keys()].sort()])];
  const vertical = (row, offset = 0, milli = 1000) => `top: calc(var(--row) * ${row + offset / 1000}); height: calc(var(--row) * ${milli / 1000})`;

  const drawShare = (row) => ({ span, from, to, offset, milli }) => {
    const style = `${vertical(row, offset, milli)}; --colour: ${colour(span)}`;
    const title = [span.job, span.user, `${milli} milli of GPU ${row}`, `${clockTime(from)} to ${span.until ? clockTime(to) : "now"}`, span.cause].filter(Boolean).join("\n");
    const props = { title, tabindex: -1, href: jobAddress({ namespace: span.namespace, run: span.run, id: span.job }) };
    const deadline = !span.until && deadlines.get(span.alloc_id);
    return [
      overlaps(period, from, to) && h("a", { ...props, class: span.cause === "failure" ? "span ran-failed" : "span ran", style: `${across(period, from, to)}; ${style}` }, milli > 900 && span.job),
      deadline > to && overlaps(period, to, deadline) && h("a", { ...props, class: "span expected", style: `${across(period, to, deadline)}; ${style}` }),
    ];
  };
  const drawReservation = (r) => {
    const rows = r.gpus ? (r.picked?.[node.name] ?? []) : r.all_nodes || r.nodes.includes(node.name) ? [...uuids.keys()] : [];
    return r.times.map(([from, to]) => rows.map((row) => h("span", { class: "span reserved", title: `Reservation ${r.name}`, style: `${across(period, from, to)}; ${vertical(row)}` })));
  };
  const content = [reserved.map(drawReservation), uuids.map((uuid, row) => stack(byGPU.get(uuid) ?? []).map(drawShare(row))), present];
  return lane(node.id ?? node.name, node.id ? nodeLink(node.name) : node.name, content, Math.max(1, uuids.length));
}
