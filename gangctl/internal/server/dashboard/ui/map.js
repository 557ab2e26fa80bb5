// The map: a bar for each GPU, filled by its holders' shares, in nodes, in domains of the topology.
import { arrows } from "./arrows.js";
import { h } from "./dom.js";
import { count, gpus, percent, sum } from "./format.js";
import { isFaulty } from "./nodes.js";
import { colour } from "./parts.js";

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
    class: `gpu${isFaulty(gpu) ? " unhealthy" : ""}${gpu.unavailable ? " closed" : ""}${known ? " sampled" : ""}`,
    style: `--stops: ${stops.join()}; --use: ${known ? sample.percent / 100 : 0}`,
  });
}

// The map is one stop for the Tab key, and the arrow keys move within it. Any inset follows the chosen node.
export function map(app, { nodes, chosen, use, dense, inset }) {
  const draw = (node) => [nodeButton(node, node === chosen, use), node === chosen && inset];
  const choose = (event) => {
    const button = event.target.closest(".node");
    if (button && button.dataset.node !== app.view.node) app.set({ node: button.dataset.node });
  };
  return h("div", { class: dense ? "map dense" : "map", role: "group", "aria-label": "Nodes; the arrow keys move", onkeydown: arrows(".node"), onclick: choose },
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
    const unhealthy = sum(node.gpus, isFaulty);
    const label = `${node.name}: ${gpus(sum(node.gpus, (gpu) => gpu.booked_milli))} of ${count(node.gpus.length, "GPU")} booked` +
      (unhealthy ? `, ${unhealthy} unhealthy` : "") + (node.closed ? `, ${node.closed}` : "");
    const props = { key: node.id, class: "node", "data-node": node.id, title: label, "aria-label": label, "aria-pressed": `${chosen}`, tabindex: chosen ? 0 : -1 };
    const button = h("button", props, h("span", { class: "name" }, node.name), h("span", { class: "bars" }, node.gpus.map((gpu) => bar(gpu, use.get(gpu.uuid)))));
    drawn.set(node, { looks, button });
  }
  return drawn.get(node).button;
}
