import { compareNames } from "./format.js";

const grouped = new WeakMap();

// nodesOf groups the controller's list of GPUs by node, in the order of the topology. A node's words are what a search looks at,
// and closed says why it gets no new work.
export function nodesOf(list) {
  if (!grouped.has(list)) {
    const nodes = [...Map.groupBy(list, (gpu) => gpu.node_id)].map(([id, own]) => {
      const { node: name, pool, topology } = own[0];
      const place = topology?.length ? topology.map((domain) => `${domain.level} ${domain.name || "unknown"}`) : [`pool ${pool}`];
      const words = [name, pool, ...place, ...own.flatMap((gpu) => [gpu.model, gpu.uuid, ...(gpu.holders ?? []).map((holder) => holder.job)])];
      own.sort((a, b) => a.index - b.index);
      return { id, name, pool, place, words, gpus: own, closed: own.find((gpu) => gpu.unavailable)?.unavailable };
    });
    grouped.set(list, nodes.sort((a, b) => compareNames(a.place.join(), b.place.join()) || compareNames(a.name, b.name)));
  }
  return grouped.get(list);
}

// A GPU that gets no new work is faulty, unless that is only for its node's sake.
export const isFaulty = (gpu) => !gpu.healthy && !gpu.unavailable;
