package reserve

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/internal/placement"
	"caravan/internal/sched"
)

// gpuSet has, by the name of a node, positions among its GPUs.
type gpuSet = map[string][]int

func count(set gpuSet) (n int) {
	for _, gpus := range set {
		n += len(gpus)
	}
	return n
}

// candidates is the GPUs that suit a reservation and aren't its own yet.
type candidates struct {
	// clear has those that nothing will run on at its start, as far as walltimes tell, and busy has the others.
	clear, busy gpuSet
	// reserved counts those that rivals have, and firstRival is one of those rivals.
	reserved   int
	firstRival *rival
}

// pickGPUs sets r.Picked. It takes GPUs that will be free first, and as few nodes as it can.
func (c Cluster) pickGPUs(r *Reservation, rivals []rival) error {
	found := c.candidates(r, rivals)
	if left := count(found.clear) + count(found.busy); left < r.GPUs {
		asked := fmt.Sprintf("it asks for %d GPUs", r.GPUs)
		if r.GPUs == 1 {
			asked = "it asks for 1 GPU"
		}
		problem := fmt.Sprintf("%s, and the cluster has only %d in service%s", asked, left+found.reserved, r.scopeText())
		if other := found.firstRival; left+found.reserved >= r.GPUs {
			problem = fmt.Sprintf("%s, and only %d of the %d in service%s are unreserved: it overlaps the reservation %q, %s",
				asked, left, left+found.reserved, r.scopeText(), other.Name, other.window)
		}
		return errors.New(problem + c.otherModelsText(r.GPUModel))
	}
	r.Picked = gpuSet{}
	r.take(found.clear)
	r.take(found.busy)
	return nil
}

// otherModelsText lists the cluster's models, with a leading "; ", if a name stands for none of them.
func (c Cluster) otherModelsText(name string) string {
	models := map[string]bool{}
	for i := range c.Snapshot.Nodes {
		for _, gpu := range c.Snapshot.Nodes[i].GPUs {
			if isModel(gpu.Model, name) {
				return ""
			}
			models[fmt.Sprintf("%q", gpu.Model)] = true
		}
	}
	if len(models) == 0 {
		return ""
	}
	return "; its models are " + strings.Join(slices.Sorted(maps.Keys(models)), ", ")
}

func (r *Reservation) scopeText() (text string) {
	if r.GPUModel != "" {
		text = fmt.Sprintf(" of the model %.80q", r.GPUModel)
	}
	if len(r.Nodes) > 0 {
		text += " on those nodes"
	}
	return text
}

// ReplaceLostGPUs returns some reservations with other GPUs in the place of those that are out of service, and whether
// it has changed any. It takes only GPUs for which nobody would have to be stopped.
func (c Cluster) ReplaceLostGPUs(all []Reservation) (mended []Reservation, changed bool) {
	mended = slices.Clone(all)
	for i, r := range all {
		working := c.workingGPUs(&r)
		if count(working) >= r.GPUs {
			continue
		}
		spare := c.candidates(&r, c.rivals(&r, mended)).clear
		if len(spare) == 0 {
			continue
		}
		r.Picked = working
		r.take(spare)
		// Lost GPUs that can't be replaced stay its own, since they may come back.
		lost := gpuSet{}
		for node, gpus := range all[i].Picked {
			lost[node] = slices.DeleteFunc(slices.Clone(gpus), func(gpu int) bool { return slices.Contains(r.Picked[node], gpu) })
		}
		r.take(lost)
		mended[i], changed = r, true
	}
	return mended, changed
}

// workingGPUs returns those of a reservation that are in service.
func (c Cluster) workingGPUs(r *Reservation) gpuSet {
	working := gpuSet{}
	for i := range c.Snapshot.Nodes {
		node := &c.Snapshot.Nodes[i]
		for _, gpu := range r.Picked[node.Name] {
			if c.inService(i) && gpu >= 0 && gpu < len(node.GPUs) && !node.GPUs[gpu].Unusable && !slices.Contains(working[node.Name], gpu) {
				working[node.Name] = append(working[node.Name], gpu)
			}
		}
	}
	return working
}

func (c Cluster) candidates(r *Reservation, rivals []rival) candidates {
	nodes, found := c.Snapshot.Nodes, candidates{clear: gpuSet{}, busy: gpuSet{}}
	rooms := make([][]sched.ReservedNode, len(rivals))
	for i, other := range rivals {
		rooms[i] = other.room(nodes)
	}
	next, _ := r.Next(c.Now)
	busy, named, seen := c.busyAfter(Seconds(next.Start)), r.namedNodes(), map[string]bool{}
	for i := range nodes {
		name := nodes[i].Name
		if !c.inService(i) || !named(name) || seen[name] {
			continue
		}
		seen[name] = true
		for g, gpu := range nodes[i].GPUs[:min(len(nodes[i].GPUs), placement.MaxGPUs)] {
			taker := slices.IndexFunc(rooms, func(room []sched.ReservedNode) bool { return room[i].Whole || room[i].GPUs>>g&1 != 0 })
			switch {
			case gpu.Unusable || !isModel(gpu.Model, r.GPUModel) || slices.Contains(r.Picked[name], g):
			case taker >= 0:
				found.reserved, found.firstRival = found.reserved+1, cmp.Or(found.firstRival, &rivals[taker])
			case busy[[2]int{i, g}]:
				found.busy[name] = append(found.busy[name], g)
			default:
				found.clear[name] = append(found.clear[name], g)
			}
		}
	}
	return found
}

// busyAfter returns the node and the GPU of all that is booked now, and that no walltime frees by a moment.
func (c Cluster) busyAfter(moment sched.Seconds) map[[2]int]bool {
	busy := map[[2]int]bool{}
	note := func(m *sched.Member) {
		for _, share := range m.GPUs {
			busy[[2]int{m.Node, share.GPU}] = true
		}
	}
	for i := range c.Snapshot.Others {
		note(&c.Snapshot.Others[i].Member)
	}
	for _, g := range c.Snapshot.Gangs {
		for i := range g.Members {
			if g.Phase == sched.Active && g.WalltimeEnd(c.Snapshot.Now) > moment {
				note(&g.Members[i])
			}
		}
	}
	return busy
}

// take adds GPUs to Picked until there are enough: from the smallest node that has all that are missing, or else
// from the largest.
func (r *Reservation) take(from gpuSet) {
	nodes := slices.SortedFunc(maps.Keys(from), func(a, b string) int { return cmp.Or(len(from[a])-len(from[b]), cmp.Compare(b, a)) })
	for missing := r.GPUs - count(r.Picked); missing > 0 && len(nodes) > 0; {
		best := len(nodes) - 1
		for best > 0 && len(from[nodes[best-1]]) >= missing {
			best--
		}
		// Of equal ones it takes the first by name.
		for best+1 < len(nodes) && len(from[nodes[best+1]]) == len(from[nodes[best]]) {
			best++
		}
		node := nodes[best]
		if taken := from[node][:min(missing, len(from[node]))]; len(taken) > 0 {
			r.Picked[node] = slices.Sorted(slices.Values(slices.Concat(r.Picked[node], taken)))
			missing -= len(taken)
		}
		nodes = slices.Delete(nodes, best, best+1)
	}
}

// isModel is sched.NamesModel, except that every model is of the name "".
func isModel(model, name string) bool { return name == "" || sched.NamesModel(name, model) }
