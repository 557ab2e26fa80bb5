// The page of all GPUs: totals, filters, the map, and the chosen node.
import { get } from "./api.js";
import { h } from "./dom.js";
import { compareNames, count, gpus, matches, number, percent, sum } from "./format.js";
import { legend, map } from "./map.js";
import { nodePanel } from "./node.js";
import { search, tile } from "./parts.js";

const filters = {
  "All nodes": () => true,
  "With a free GPU": (gpu) => gpu.healthy && gpu.booked_milli === 0,
  "With stranded capacity": (gpu) => gpu.fragmented_milli >= 1,
  "With an unhealthy GPU": (gpu) => !gpu.healthy,
};

// The most nodes whose use the controller tells in one answer.
const mostNodes = 128;

export const gpusPage = {
  title: () => "GPUs",
  sources: () => ({ gpus: ["gpus"] }),

  render(app, data) {
    if (data.gpus.length === 0) {
      return h("p", { class: "notice" }, "No node offers GPUs to Caravan. ", h("code", null, "gangctl doctor"), " says why.");
    }
    const { search: words = "", filter = "All nodes" } = app.view;
    const all = nodesOf(data.gpus);
    const nodes = all.filter((node) => node.gpus.some(filters[filter]) && (!words || matches(words, node.words)));
    const chosen = nodes.find((node) => node.id === app.view.node) ?? nodes.find((node) => node.name === app.query.get("node")) ?? nodes[0];
    const use = app.view.use ?? new Map();
    return [
      h("h1", { class: "hidden" }, "GPUs"),
      totals(data.gpus, all.length, use),
      h("div", { class: "controls" },
        search(app, "Find a node, rack, model or job"),
        h("select", { "aria-label": "Filter", value: filter, onchange: (event) => app.set({ filter: event.target.value }) },
          Object.keys(filters).map((name) => h("option", null, name))),
        h("span", { class: "quiet", id: "shown" }, `${number(nodes.length)} of ${count(all.length, "node")}`),
        legend()),
      h("div", { class: "split" }, map(app, nodes, chosen, use, data.gpus.length > 256), chosen && nodePanel(app, chosen, use)),
    ];
  },

  // Each node's use costs a request to its client, so only those in view are asked for.
  async follow(app) {
    const view = app.view;
    const inView = (element) => {
      const box = element.getBoundingClientRect();
      return box.bottom > 0 && box.top < innerHeight;
    };
    const wanted = [document.querySelector("aside"), ...[...document.querySelectorAll(".node")].filter(inView)];
    const ids = [...new Set(wanted.filter(Boolean).map((element) => element.dataset.node))];
    if (view.asking || ids.length === 0) return;
    view.asking = true;
    const use = new Map();
    for (let i = 0; i < ids.length; i += mostNodes) {
      const answer = await get("../v1/gpu-use", ids.slice(i, i + mostNodes).map((id) => ["node", id]));
      for (const sample of answer.value ?? []) use.set(sample.uuid, sample);
    }
    view.asking = false;
    if (view === app.view) app.set({ use });
  },
};

const grouped = new WeakMap();

function nodesOf(list) {
  if (!grouped.has(list)) {
    const nodes = [...Map.groupBy(list, (gpu) => gpu.node_id)].map(([id, own]) => {
      const { node: name, pool, topology } = own[0];
      const place = topology?.length ? topology.map((domain) => `${domain.level} ${domain.name || "unknown"}`) : [`pool ${pool}`];
      const words = [name, pool, ...place, ...own.flatMap((gpu) => [gpu.model, gpu.uuid, ...(gpu.holders ?? []).map((holder) => holder.job)])];
      return { id, name, pool, place, words, gpus: own.sort((a, b) => a.index - b.index) };
    });
    grouped.set(list, nodes.sort((a, b) => compareNames(a.place.join(), b.place.join()) || compareNames(a.name, b.name)));
  }
  return grouped.get(list);
}

function totals(list, nodes, use) {
  const booked = sum(list, (gpu) => gpu.booked_milli);
  const free = sum(list, (gpu) => (gpu.healthy ? gpu.free_milli : 0));
  const stranded = sum(list, (gpu) => gpu.fragmented_milli);
  const unhealthy = sum(list, (gpu) => !gpu.healthy);
  const simulated = sum(list, (gpu) => gpu.simulated);
  const sampled = list.filter((gpu) => use.get(gpu.uuid)?.percent !== undefined);
  const used = sum(sampled, (gpu) => 10 * use.get(gpu.uuid).percent);
  const scope = sampled.length < list.length ? ` on ${count(sampled.length, "GPU")} in view` : "";
  return h("dl", { class: "tiles" },
    tile("GPUs", number(list.length), `on ${count(nodes, "node")}${simulated ? `, ${number(simulated)} simulated` : ""}`),
    tile("Booked", number(booked / 1000, 1), `${percent(booked, 1000 * list.length)} of all`),
    sampled.length
      ? tile("In use", number(used / 1000, 1), `of ${number(sum(sampled, (gpu) => gpu.booked_milli) / 1000, 1)} booked${scope}`)
      : tile("In use", "–", "no samples"),
    tile("Free", gpus(Math.round(free / 100) * 100), `${number(sum(list, filters["With a free GPU"]))} whole`),
    tile("Stranded", number(stranded / 1000, 1), `${percent(stranded, free)} of what is free`),
    tile("Unhealthy", number(unhealthy), "get no new work", unhealthy > 0));
}
