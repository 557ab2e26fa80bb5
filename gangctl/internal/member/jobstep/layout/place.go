package layout

import (
	"cmp"
	"slices"
	"sort"
)

// candidate is a node with room for at least one of a step's tasks.
type candidate struct {
	node, mostTasks int
	required        bool
}

// place finds room for a step, and books nothing.
func (l *Ledger) place(r *Request) (Placement, bool) {
	candidates, required := l.candidates(r)
	count := min(len(candidates), r.MaxNodes)
	if count < max(r.MinNodes, 1) || count < required || slices.ContainsFunc(r.Include, func(node int) bool {
		return !slices.ContainsFunc(candidates, func(c candidate) bool { return c.node == node })
	}) {
		return Placement{}, false
	}
	// As in Slurm, nodes without a step come first. If those are too small, the largest are tried.
	for _, order := range []func(a, b candidate) int{
		func(a, b candidate) int { return min(l.rooms[a.node].steps, 1) - min(l.rooms[b.node].steps, 1) },
		func(a, b candidate) int { return b.mostTasks - a.mostTasks },
		func(a, b candidate) int { return l.rooms[b.node].GPUs - l.rooms[a.node].GPUs },
	} {
		slices.SortStableFunc(candidates[required:], order)
		chosen := slices.SortedFunc(slices.Values(candidates[:count]), func(a, b candidate) int { return a.node - b.node })
		if p, found := l.placeOn(chosen, r); found {
			return p, true
		}
	}
	return Placement{}, false
}

// candidates returns the required ones first, and their number.
func (l *Ledger) candidates(r *Request) (all []candidate, required int) {
	for i, node := range l.nodes {
		most := sort.Search(min(cmp.Or(r.Tasks, r.TasksPerNode), max(node.CPUs, maxTasksPerNode)), func(fewer int) bool {
			return !fits(r.need(node, fewer+1, r.leastGPUs(node, fewer+1)), l.rooms[i].Node)
		})
		switch c := (candidate{i, most, slices.Contains(r.Include, i)}); {
		case most == 0, r.Tasks == 0 && most < r.TasksPerNode, slices.Contains(r.Exclude, i):
		case c.required:
			all = slices.Insert(all, required, c)
			required++
		default:
			all = append(all, c)
		}
	}
	return all, required
}

func (l *Ledger) placeOn(chosen []candidate, r *Request) (p Placement, found bool) {
	tasks := r.distribute(chosen)
	if tasks == nil {
		return Placement{}, false
	}
	gpus, most := make([]int, len(chosen)), make([]int, len(chosen))
	missing := r.GPUs
	for i, c := range chosen {
		gpus[i], most[i] = r.leastGPUs(l.nodes[c.node], len(tasks[i])), l.rooms[c.node].GPUs
		missing -= gpus[i]
	}
	if !deal(missing, 1, gpus, most, func(int) {}) {
		return Placement{}, false
	}
	for i, c := range chosen {
		need, room := r.need(l.nodes[c.node], len(tasks[i]), gpus[i]), l.rooms[c.node]
		if !fits(need, room.Node) {
			return Placement{}, false
		}
		p.Parts = append(p.Parts, Part{
			Node: c.node, Tasks: tasks[i], GPUs: slices.Clone(room.gpus[:need.GPUs]), CPUs: need.CPUs, MemoryMiB: need.MemoryMiB, Shards: need.Shards,
		})
	}
	return p, true
}

// deal adds items to counts in turns of up to size each, and keeps each count within most. It calls dealt for each
// item, and reports whether all have found a place.
func deal(items, size int, counts, most []int, dealt func(to int)) bool {
	for items > 0 {
		before := items
		for i := range counts {
			for range min(size, most[i]-counts[i], items) {
				counts[i]++
				items--
				dealt(i)
			}
		}
		if items == before {
			return false
		}
	}
	return true
}
