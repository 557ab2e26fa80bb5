// The map: a bar for each GPU, filled by its holders' shares, in nodes, in domains of the topology.
import { h } from "./dom.js";
import { count, gpus, percent, sum } from "./format.js";

// colour is the same for a job on every GPU, and grey for one that the user may not read.
export function colour(holder) {
  if (!holder.job) return "var(--quiet)";
  let hash = 0;
  for (const letter of `${holder.namespace}/${holder.job}`) hash = (hash * 31 + letter.codePointAt(0)) % 1000003;
  return `oklch(var(--share-light) 0.13 ${Math.round(60 + ((hash * 0.618034) % 1) * 280)})`;
}

export function bar(gpu, sample) {
  const stops = [];
  let top = 0;
  for (const holder of gpu.holders ?? []) {
    const from = top;
    top += holder.milli / 10;
    stops.push(`${colour(holder)} ${from}% ${top < 100 ? `calc(${top}% - 1px), var(--free) 0 ${top}%` : "100%"}`);
  }
  // The hatching behind the bar shows through where capacity is stranded.
  stops.push(`transparent ${top}% ${top + gpu.fragmented_milli / 10}%`, "var(--free) 0");
  const known = sample?.percent !== undefined;
  return h("i", {
    class: `gpu${gpu.healthy ? "" : " unhealthy"}${known ? " sampled" : ""}`,
    style: `--stops: ${stops.join()}; --use: ${known ? sample.percent / 100 : 0}`,
  });
}

export const legend = () =>
  h("ul", { class: "legend", "aria-label": "Legend" },
    [["booked", "Booked, by job"], ["use", "Real use"], ["stranded", "Stranded"], ["free", "Free"], ["unhealthy", "Unhealthy"]]
      .map(([kind, text]) => h("li", null, h("i", { class: `swatch ${kind}` }), text)));

// The map is one stop for the Tab key, and the arrow keys move within it.
export function map(app, nodes, chosen, use, dense) {
  const draw = (node) => nodeButton(node, node === chosen, use);
  const choose = (event) => {
    const button = event.target.closest(".node");
    if (button && button.dataset.node !== app.view.node) app.set({ node: button.dataset.node });
  };
  return h("div", { class: dense ? "map dense" : "map", role: "group", "aria-label": "Nodes; the arrow keys move", onkeydown: move, onclick: choose },
    nodes.length ? domains(nodes, 0, draw) : h("p", { class: "quiet" }, "No node matches."));
}

function domains(nodes, depth, draw) {
  if (nodes.every((node) => node.place.length <= depth)) return h("div", { class: "nodes" }, nodes.map(draw));
  return [...Map.groupBy(nodes, (node) => node.place[depth] ?? "elsewhere")].map(([name, own]) => {
    const all = own.flatMap((node) => node.gpus);
    const note = `${count(all.length, "GPU")}, ${percent(sum(all, (gpu) => gpu.booked_milli), 1000 * all.length)} booked`;
    return h("section", { key: name, class: depth ? "domain" : "domain card" },
      h(`h${Math.min(depth + 2, 6)}`, null, name, " ", h("span", { class: "quiet" }, note)),
      domains(own, depth + 1, draw));
  });
}

// A node that looks as it did gets the same description, which patch() skips.
const drawn = new WeakMap();

function nodeButton(node, chosen, use) {
  const looks = [chosen, ...node.gpus.map((gpu) => use.get(gpu.uuid)?.percent)].join();
  if (drawn.get(node)?.looks !== looks) {
    const unhealthy = sum(node.gpus, (gpu) => !gpu.healthy);
    const label = `${node.name}: ${gpus(sum(node.gpus, (gpu) => gpu.booked_milli))} of ${count(node.gpus.length, "GPU")} booked` +
      (unhealthy ? `, ${unhealthy} unhealthy` : "");
    const props = { key: node.id, class: "node", "data-node": node.id, title: label, "aria-label": label, "aria-pressed": `${chosen}`, tabindex: chosen ? 0 : -1 };
    const button = h("button", props, h("span", { class: "name" }, node.name), h("span", { class: "bars" }, node.gpus.map((gpu) => bar(gpu, use.get(gpu.uuid)))));
    drawn.set(node, { looks, button });
  }
  return drawn.get(node).button;
}

function move(event) {
  if (event.altKey || event.metaKey) return;
  const all = [...event.currentTarget.querySelectorAll(".node")];
  const at = all.indexOf(event.target);
  const target = {
    ArrowLeft: () => all[at - 1],
    ArrowRight: () => all[at + 1],
    ArrowUp: () => inNextRow(event.target, all.slice(0, at).reverse()),
    ArrowDown: () => inNextRow(event.target, all.slice(at + 1)),
    Home: () => all[0],
    End: () => all.at(-1),
  }[event.key]?.();
  if (!target) return;
  event.preventDefault();
  target.focus();
  target.click();
}

function inNextRow(from, candidates) {
  const top = candidates.find((node) => node.offsetTop !== from.offsetTop)?.offsetTop;
  const distance = (node) => Math.abs(node.offsetLeft - from.offsetLeft);
  return candidates.filter((node) => node.offsetTop === top).sort((a, b) => distance(a) - distance(b))[0];
}
