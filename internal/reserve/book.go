package reserve

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"caravan/internal/sched"
	"caravan/internal/suggest"
)

// Cluster is what a reservation is booked in.
type Cluster struct {
	Now    time.Time
	Config sched.Config
	// Snapshot has the nodes, and what runs on them.
	Snapshot *sched.Snapshot
	// OutOfService is by node index, or nil if no node is.
	OutOfService []bool
}

// Book returns a new reservation with its GPUs picked, or why it is impossible beside some others.
func (c Cluster) Book(r Reservation, others []Reservation) (Reservation, error) {
	r.Picked = nil
	if err := r.Validate(); err != nil {
		return r, err
	}
	r.Nodes, r.Users = slices.Compact(slices.Sorted(slices.Values(r.Nodes))), slices.Compact(slices.Sorted(slices.Values(r.Users)))
	switch _, toCome := r.Next(c.Now); {
	case !toCome:
		return r, fmt.Errorf("it would have ended at %s, which is in the past", r.End.UTC().Format(time.RFC3339))
	case slices.ContainsFunc(others, func(other Reservation) bool { return other.Name == r.Name }):
		return r, fmt.Errorf("there is a reservation named %q already: delete it, or choose another name", r.Name)
	case len(others) >= Most:
		return r, fmt.Errorf("there are %d reservations, which is the most: delete one", len(others))
	}
	if err := c.checkNodes(&r); err != nil {
		return r, err
	}
	if err := c.checkQueue(&r); err != nil {
		return r, err
	}
	if r.GPUs > 0 {
		if err := c.pickGPUs(&r, c.rivals(&r, others)); err != nil {
			return r, err
		}
		return r, c.checkModelLimits(&r)
	}
	for _, other := range c.rivals(&r, others) {
		if node := sharedNode(&r, other.Reservation); node != "" {
			return r, fmt.Errorf("it overlaps the reservation %q on %s, %s%s", other.Name, node, other.window, wayAround(&r, other.Reservation))
		}
	}
	return r, nil
}

// wayAround says how to make a reservation of whole nodes that another is in the way of, with a leading "; ", or is "".
func wayAround(r, other *Reservation) string {
	mayBeElsewhere := len(other.Nodes) == 0 || slices.ContainsFunc(other.Nodes, func(name string) bool { return !slices.Contains(r.Nodes, name) })
	switch {
	case other.GPUs > 0 && !r.AllNodes && mayBeElsewhere:
		return fmt.Sprintf("; to have its GPUs picked on other nodes, delete %q, make this one, and then make %[1]q again", other.Name)
	case other.Weekly && !r.Weekly:
		return fmt.Sprintf("; to leave out that week, delete %q, and make it again with a start after this one", other.Name)
	}
	return ""
}

func (c Cluster) checkNodes(r *Reservation) error {
	var known []string
	for i := range c.Snapshot.Nodes {
		known = append(known, c.Snapshot.Nodes[i].Name)
	}
	for _, name := range r.Nodes {
		switch {
		case len(known) == 0:
			return fmt.Errorf("there is no node named %.80q: the cluster has no nodes", name)
		case !slices.Contains(known, name):
			return fmt.Errorf("there is no node named %.80q; the nearest is %q", name, suggest.Nearest(name, known))
		}
	}
	return nil
}

// checkQueue refuses a queue that doesn't exist, or that could never use the GPUs.
func (c Cluster) checkQueue(r *Reservation) error {
	if r.Queue == "" {
		return nil
	}
	queues := c.queues()
	if _, known := queues[r.Queue]; !known {
		return fmt.Errorf("there is no queue %.80q; the nearest is %q", r.Queue, suggest.Nearest(r.Queue, slices.Collect(maps.Keys(queues))))
	}
	for name := r.Queue; name != "" && len(r.Users) == 0; name = queues[name].Parent {
		if limit := queues[name].Limit; limit != nil && *limit < float64(r.GPUs) {
			return fmt.Errorf("queue %q has a limit of %g GPUs, so it could never use %d", name, *limit, r.GPUs)
		}
	}
	return nil
}

// checkModelLimits refuses picked GPUs of which the queue could never use all, for its limit on their model.
func (c Cluster) checkModelLimits(r *Reservation) error {
	queues := c.queues()
	for name := r.Queue; name != "" && len(r.Users) == 0; name = queues[name].Parent {
		for _, model := range queues[name].Models {
			if picked := c.pickedOfModel(r, model.Name); model.Limit != nil && *model.Limit < float64(picked) {
				return fmt.Errorf("queue %q has a limit of %g GPUs of model %q, so it could never use the %d that this would book: ask for fewer, or for another model",
					name, *model.Limit, model.Name, picked)
			}
		}
	}
	return nil
}

func (c Cluster) pickedOfModel(r *Reservation, model string) (picked int) {
	for i := range c.Snapshot.Nodes {
		node := &c.Snapshot.Nodes[i]
		for _, gpu := range r.Picked[node.Name] {
			if c.inService(i) && gpu < len(node.GPUs) && sched.NamesModel(model, node.GPUs[gpu].Model) {
				picked++
			}
		}
	}
	return picked
}

func (c Cluster) queues() map[string]sched.Queue {
	queues := map[string]sched.Queue{}
	for _, q := range c.Config.Queues {
		queues[q.Name] = q
	}
	if len(queues) == 0 {
		queues[sched.DefaultQueue] = sched.Queue{}
	}
	return queues
}

// rival is a reservation with the first of its windows that overlaps one of another's.
type rival struct {
	*Reservation
	window Window
}

func (c Cluster) rivals(r *Reservation, others []Reservation) (rivals []rival) {
	for i := range others {
		if window, overlaps := firstOverlap(r, &others[i], c.Now); overlaps && others[i].Name != r.Name {
			rivals = append(rivals, rival{&others[i], window})
		}
	}
	return rivals
}

// sharedNode names a node of a reservation of whole nodes that another has too, in whole or in part, or returns "".
// It goes by names, since a node may be missing from the cluster for a while.
func sharedNode(r, other *Reservation) string {
	theirs := other.Nodes
	switch {
	case other.GPUs > 0:
		theirs = slices.Sorted(maps.Keys(other.Picked))
	case other.AllNodes && r.AllNodes:
		return "all nodes"
	case other.AllNodes:
		theirs = r.Nodes
	}
	if i := slices.IndexFunc(theirs, r.namedNodes()); i >= 0 {
		return fmt.Sprintf("node %q", theirs[i])
	}
	return ""
}

// Warnings says what keeps a reservation from being all that its operator asked for.
func (c Cluster) Warnings(r *Reservation) (warnings []string) {
	if _, known := c.queues()[r.Queue]; r.Queue != "" && !known {
		warnings = append(warnings, fmt.Sprintf("the config no longer has the queue %q", r.Queue))
	}
	if working := count(c.workingGPUs(r)); working < r.GPUs {
		warnings = append(warnings, fmt.Sprintf("only %d of its %d GPUs are in service, and no free one has taken the others' place", working, r.GPUs))
	}
	if r.GPUs > 0 || r.Maintenance {
		return warnings
	}
	inService := map[string]bool{}
	for i := range c.Snapshot.Nodes {
		if c.inService(i) {
			inService[c.Snapshot.Nodes[i].Name] = true
		}
	}
	if lost := slices.DeleteFunc(slices.Clone(r.Nodes), func(name string) bool { return inService[name] }); len(lost) > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of its %d nodes are out of service, such as %q", len(lost), len(r.Nodes), lost[0]))
	}
	return warnings
}

func (c Cluster) inService(node int) bool { return c.OutOfService == nil || !c.OutOfService[node] }
