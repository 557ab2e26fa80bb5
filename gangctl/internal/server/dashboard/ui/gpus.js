// The page of all GPUs: totals, filters, the map, and the chosen node.
import { h } from "./dom.js";
import { count, gpus, matches, number, percent, sum } from "./format.js";
import { narrow } from "./frame.js";
import { map } from "./map.js";
import { nodePanel } from "./node.js";
import { isFaulty, nodesOf } from "./nodes.js";
import { choice, chosen, legend, search, tile } from "./parts.js";

const filters = {
  all: { text: "All nodes", test: () => true },
  free: { text: "With a free GPU", test: (gpu) => gpu.healthy && gpu.booked_milli === 0 },
  stranded: { text: "With stranded capacity", test: (gpu) => gpu.fragmented_milli >= 1 },
  unhealthy: { text: "With an unhealthy GPU", test: isFaulty },
  closed: { text: "Closed to new work", test: (gpu) => gpu.unavailable },
};

// The most nodes whose use the controller tells in one answer.
const mostNodes = 128;

export const gpusPage = {
  title: () => "GPUs",

  sources(app) {
    const ids = nodesInView(app);
    const sources = { gpus: { path: "gpus" } };
    for (let i = 0; i * mostNodes < ids.length; i++) {
      sources[`use-${i}`] = { path: "gpu-use", query: { node: ids.slice(i * mostNodes, (i + 1) * mostNodes) }, keep: true, optional: true };
    }
    return sources;
  },

  render(app) {
    const list = app.data.value("gpus");
    if (list.length === 0) {
      return h("p", { class: "notice" }, "No node offers GPUs to Caravan. ", h("code", null, "gangctl doctor"), " says why.");
    }
    const [all, words] = [nodesOf(list), app.view.search];
    const filter = filters[chosen(app, "filter", filters)];
    const nodes = all.filter((node) => node.gpus.some(filter.test) && (!words || matches(words, node.words)));
    const picked = nodes.find((node) => node.id === app.view.node) ?? nodes.find((node) => node.name === app.view.node);
    const use = new Map();
    for (let i = 0; app.data.answer(`use-${i}`); i++) for (const sample of app.data.value(`use-${i}`) ?? []) use.set(sample.uuid, sample);
    const shown = picked ?? nodes[0];
    const panel = shown && nodePanel(app, shown, use);
    return [
      h("h1", { class: "hidden" }, "GPUs"),
      totals(list, all.length, use),
      h("div", { class: "controls" },
        search(app, "Find a node, rack, model or job"),
        choice(app, "filter", "Filter", filters),
        h("span", { class: "quiet", id: "shown" }, `${number(nodes.length)} of ${count(all.length, "node")}`),
        legend([["Booked, by job", "booked"], ["Real use", "use"], ["Stranded", "stranded"], ["Free", "free"], ["Unhealthy", "unhealthy"], ["Node closed", "closed"]])),
      // A phone has no room beside the map, so there the panel opens below the node that was picked.
      h("div", { class: "split" }, map(app, { nodes, chosen: shown, use, dense: list.length > 256, inset: narrow.matches && picked && panel }), !narrow.matches && panel),
    ];
  },
};

// Each node's use costs a request to its client, so only those in view are asked for, and not while the page scrolls.
function nodesInView({ scratch }) {
  const still = scratch.scroll === scrollY;
  scratch.scroll = scrollY;
  if (still && !(performance.now() - scratch.looked < 500)) {
    const inView = (element) => {
      const box = element.getBoundingClientRect();
      return box.bottom > 0 && box.top < innerHeight;
    };
    const wanted = [...document.querySelectorAll("aside"), ...[...document.querySelectorAll(".node")].filter(inView)];
    scratch.inView = [...new Set(wanted.map((element) => element.dataset.node))].sort();
    if (wanted.length) scratch.looked = performance.now();
  }
  return scratch.inView ?? [];
}

// Amounts are exact, so that they add up to the number of GPUs.
function totals(list, nodes, use) {
  const booked = sum(list, (gpu) => gpu.booked_milli);
  const free = sum(list, (gpu) => (gpu.healthy ? gpu.free_milli : 0));
  const stranded = Math.floor(sum(list, (gpu) => gpu.fragmented_milli));
  const unhealthy = sum(list, isFaulty);
  const closed = list.filter((gpu) => gpu.unavailable);
  const simulated = sum(list, (gpu) => gpu.simulated);
  const sampled = list.filter((gpu) => use.get(gpu.uuid)?.percent !== undefined);
  const used = sum(sampled, (gpu) => 10 * use.get(gpu.uuid).percent);
  const scope = sampled.length < list.length ? ` on ${count(sampled.length, "GPU")} in view` : "";
  return h("dl", { class: "tiles" },
    tile("GPUs", number(list.length), `on ${count(nodes, "node")}${simulated ? `, ${number(simulated)} simulated` : ""}`),
    tile("Booked", gpus(booked), `${percent(booked, 1000 * list.length)} of all`),
    sampled.length
      ? tile("In use", gpus(Math.floor(used / 10) * 10), `of ${gpus(sum(sampled, (gpu) => gpu.booked_milli))} booked${scope}`)
      : tile("In use", "–", "no samples"),
    tile("Free", gpus(free), `${number(sum(list, filters.free.test))} whole`),
    tile("Stranded", gpus(Math.floor(stranded / 10) * 10), `${percent(stranded, free)} of what is free`),
    tile("Unhealthy", number(unhealthy), "get no new work", unhealthy > 0),
    closed.length > 0 && tile("Closed", number(closed.length), `on nodes that are ${[...new Set(closed.map((gpu) => gpu.unavailable))].join(" or ")}`));
}
