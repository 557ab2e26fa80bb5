// The chosen node's GPUs, with all that the map shows spelt out.
import { h } from "./dom.js";
import { number, percent } from "./format.js";
import { bar } from "./map.js";
import { isFaulty } from "./nodes.js";
import { colour, jobLink, nomadLink } from "./parts.js";

export function nodePanel(app, node, use) {
  const models = new Set(node.gpus.map((gpu) => `${gpu.model}${gpu.simulated ? " (simulated)" : ""}`));
  return h("aside", { class: "card", "data-node": node.id, "aria-label": "Chosen node" },
    h("h2", null, nomadLink(app, "clients", node.id, node.name)),
    h("p", { class: "quiet" }, [...node.place, ...models].join(" · ")),
    node.closed && h("p", { class: "warning" }, `The node is ${node.closed}, so it gets no new work.`),
    node.gpus.map((gpu) => details(gpu, use.get(gpu.uuid), models.size > 1)));
}

function details(gpu, sample, withModel) {
  const facts = [
    `${percent(gpu.booked_milli, 1000)} booked`,
    sample?.percent !== undefined && `${number(sample.percent, 0)}% in use`,
    sample?.memory_used_mib !== undefined && `${number(sample.memory_used_mib / 1024, 1)} of ${number(gpu.memory_mib / 1024, 0)} GiB`,
    gpu.fragmented_milli >= 1 && `${number(gpu.fragmented_milli, 0)} milli stranded`,
    withModel && gpu.model,
    gpu.reservation && `reservation ${gpu.reservation}`,
  ];
  return h("div", { key: gpu.uuid, class: "detail" },
    bar(gpu, sample),
    h("div", null,
      h("h3", { title: gpu.uuid }, `GPU ${gpu.index} `, h("span", { class: "quiet" }, facts.filter(Boolean).join(" · "))),
      isFaulty(gpu) && h("p", { class: "alarm" }, `Unhealthy: ${gpu.cause ?? "no cause given"}`),
      h("ul", null, (gpu.holders ?? []).map(holding))));
}

const holding = (holder) =>
  h("li", null,
    h("i", { class: "swatch", style: `background: ${colour(holder)}` }),
    holder.job ? jobLink(holder.namespace, holder.parent ?? holder.job) : "a job that you may not read",
    h("span", { class: "quiet" }, " ", [holder.task, `${holder.milli} milli`, holder.enforcement].filter(Boolean).join(" · ")));
