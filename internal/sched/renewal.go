package sched

import "slices"

// Renewals asks whether some Active gangs of one member, whose work is done, may keep their room for further work.
type Renewals struct {
	// Next has that work as Waiting gangs, each with one group of one member, and with the ID of its Active gang.
	Next []*Gang
	// Alike names the waiting gangs whose work they could as well be given, and which therefore have no better claim.
	Alike map[string]bool
	// Exiting names the gangs that have finished for good. Waiting gangs are given that room first, or all who ask
	// until it is free would make way for the same one.
	Exiting map[string]bool
}

// Renew returns the IDs of the renewals that are granted. Those are the ones that would be admitted to the very room
// that they have, if they gave it up and waited in line. So a renewal passes no gang with a better claim, and keeps to every
// limit and reservation. decided is the decision about the snapshot, which is being carried out.
func (s *Scheduler) Renew(snapshot *Snapshot, decided Decision, asked Renewals) map[string]bool {
	trial := afterAdmissions(snapshot, decided)
	trial.Gangs = slices.DeleteFunc(trial.Gangs, func(g *Gang) bool { return asked.Exiting[g.ID] || g.Phase == Waiting && asked.Alike[g.ID] })
	if len(asked.Exiting) > 0 {
		trial = afterAdmissions(trial, s.Decide(trial))
	}
	next := map[string]*Gang{}
	for _, g := range asked.Next {
		next[g.ID] = g
	}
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
