package placement

import (
	"slices"
)

// inventory is the empty cluster: what policies know about the hardware.
type inventory struct {
	// models is sorted.
	models []string
	// kinds has each distinct node once.
	kinds []profile
	// nodes is a copy of what the inventory was made from.
	nodes []capacity
}

// capacity is an empty node. Its GPUs are in the node's own order.
type capacity struct {
	cpu, memory int64
	gpus        []freeGPU
}

func usedGPUs(n Node) []GPU { return n.GPUs[:min(len(n.GPUs), MaxGPUs)] }

func newInventory(nodes []Node) *inventory {
	inv := &inventory{nodes: make([]capacity, len(nodes))}
	for _, n := range nodes {
		for _, gpu := range usedGPUs(n) {
			if at, found := slices.BinarySearch(inv.models, gpu.Model); !found {
				inv.models = slices.Insert(inv.models, at, gpu.Model)
			}
		}
	}
	known := map[string]bool{}
	for i, n := range nodes {
		inv.nodes[i] = capacity{cpu: n.CPU, memory: n.Memory}
		empty := profile{cpu: n.CPU, memory: n.Memory}
		for _, gpu := range usedGPUs(n) {
			model, _ := slices.BinarySearch(inv.models, gpu.Model)
			s := freeGPU{model: int32(model), free: Whole}
			inv.nodes[i].gpus = append(inv.nodes[i].gpus, s)
			empty.add(s)
		}
		if key := string(empty.appendKey(nil)); !known[key] {
			known[key], inv.kinds = true, append(inv.kinds, empty)
		}
	}
	return inv
}

// describes reports whether the nodes are those of the inventory, health and links aside.
func (inv *inventory) describes(nodes []Node) bool {
	return slices.EqualFunc(inv.nodes, nodes, func(c capacity, n Node) bool {
		return c.cpu == n.CPU && c.memory == n.Memory &&
			slices.EqualFunc(c.gpus, usedGPUs(n), func(s freeGPU, gpu GPU) bool {
				return inv.models[s.model] == gpu.Model
			})
	})
}

// accepted says for each model whether it is among the wanted ones, of which none means any.
func (inv *inventory) accepted(wanted []string) []bool {
	ok := make([]bool, len(inv.models))
	for i, model := range inv.models {
		ok[i] = len(wanted) == 0 || slices.Contains(wanted, model)
	}
	return ok
}

// holds reports whether some empty node can hold a shape, given the models that it accepts.
func (inv *inventory) holds(s shape, accepts []bool) bool {
	return slices.ContainsFunc(inv.kinds, func(k profile) bool {
		gpus := 0
		for _, gpu := range k.gpus {
			if accepts[gpu.model] {
				gpus++
			}
		}
		return s.cpu <= k.cpu && s.memory <= k.memory && s.gpus <= gpus
	})
}
