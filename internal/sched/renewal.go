package sched

import "slices"

// Renewal asks whether the only member of an Active gang, whose work is done, may keep its room for further work.
type Renewal struct {
	// Next is a Waiting gang with one group of one member, and with the ID of that Active gang.
	Next *Gang
	// Overtakes lets it pass the gangs of its Parent that wait for their first start.
	Overtakes bool
}

// Renew returns the IDs of the renewals that are granted. Those are the ones that would be admitted to the very room
// that they have, if they gave it up and waited in line. So a renewal passes no gang with a better claim, and keeps to every
// limit and reservation. decided is the decision about the snapshot, which is being carried out.
//
// exiting names the gangs that have finished their work. Waiting gangs are given that room first, or every member
// that asks until it is free would make way for the same one.
func (s *Scheduler) Renew(snapshot *Snapshot, decided Decision, renewals []Renewal, exiting map[string]bool) map[string]bool {
	trial := afterAdmissions(snapshot, decided)
	if len(exiting) > 0 {
		trial.Gangs = slices.DeleteFunc(trial.Gangs, func(g *Gang) bool { return exiting[g.ID] })
		trial = afterAdmissions(trial, s.Decide(trial))
	}
	next, overtaken := map[string]*Gang{}, map[string]bool{}
	for _, r := range renewals {
		next[r.Next.ID] = r.Next
		overtakes, asked := overtaken[r.Next.Parent]
		overtaken[r.Next.Parent] = r.Overtakes && (overtakes || !asked)
	}
	trial.Gangs = slices.DeleteFunc(trial.Gangs, func(g *Gang) bool {
		return g.Phase == Waiting && g.Parent != "" && overtaken[g.Parent] && len(g.Former)+len(g.MovingTo) == 0 && !slices.Contains(trial.Promised, g.ID)
	})
	for i, g := range trial.Gangs {
		if next[g.ID] != nil && len(g.Members) == 1 && !g.Members[0].Leaving {
			trial.Gangs[i] = confinedTo(next[g.ID], &g.Members[0], len(trial.Nodes))
		}
	}
	granted := map[string]bool{}
	for _, a := range s.Decide(trial).Admissions {
		if next[a.Gang] != nil {
			granted[a.Gang] = true
		}
	}
	return granted
}

// afterAdmissions returns a copy of a snapshot in which the gangs that a decision admits have started.
func afterAdmissions(snapshot *Snapshot, decided Decision) *Snapshot {
	admitted := map[string][]Member{}
	for _, a := range decided.Admissions {
		admitted[a.Gang] = a.Members
	}
	after := *snapshot
	after.Gangs, after.Promised, after.Reservations = slices.Clone(snapshot.Gangs), decided.Promised, decided.Reservations
	for i, g := range after.Gangs {
		if members := admitted[g.ID]; members != nil {
			started := *g
			if started.Members = slices.Concat(g.Members, members); g.Phase == Waiting {
				started.Phase, started.Started = Active, snapshot.Now
			}
			after.Gangs[i] = &started
		}
	}
	return &after
}

// confinedTo returns a copy of a waiting gang of one member that can have only the node and the GPUs of another member.
func confinedTo(g *Gang, m *Member, nodes int) *Gang {
	group := g.Groups[0]
	filter := &NodeFilter{Cause: slices.Repeat([]uint16{1}, nodes), Causes: []string{"without its member"}}
	if group.Nodes == nil || group.Nodes.Cause[m.Node] == 0 {
		filter.Cause[m.Node] = 0
	}
	group.Nodes = filter
	if len(group.Variants) > 0 {
		var held uint64
		for _, b := range m.GPUs {
			held |= 1 << b.GPU
		}
		variant := group.Variants[m.Variant]
		variant.Shares = slices.Clone(variant.Shares)
		for i, share := range variant.Shares {
			gpus := &GPUFilter{Mask: make([]uint64, nodes)}
			gpus.Mask[m.Node] = held
			if share.GPUs != nil {
				gpus.Mask[m.Node], gpus.Models = held&share.GPUs.Mask[m.Node], share.GPUs.Models
			}
			variant.Shares[i].GPUs = gpus
		}
		group.Variants = []Variant{variant}
	}
	confined := *g
	confined.Groups, confined.NoPreempt = []Group{group}, true
	return &confined
}
