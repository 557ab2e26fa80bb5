package life

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// slot is one member of an independent service: its part of this version, and older ones.
type slot struct {
	current *Part
	older   []Part
}

// serving reports whether the part runs, and Nomad hasn't found it unhealthy.
func (p Part) serving() bool {
	return p.Active() && p.Phase() == record.Running && p.RanCommands() && !slices.ContainsFunc(p.Members(), func(m Member) bool {
		return m.Alloc == nil || m.Alloc.Healthy != nil && !*m.Alloc.Healthy
	})
}

// healthy goes by the part's own deployment, which applies the update block's checks and times.
func (p Part) healthy(update *api.UpdateStrategy) bool {
	if !p.serving() {
		return false
	}
	alloc := p.Members()[0].Alloc
	if setting(update.MaxParallel) == 0 {
		return alloc.Status == api.AllocClientStatusRunning
	}
	return alloc.Healthy != nil
}

// unhealthy reports whether a new version's part has shown that it won't do.
func (p Part) unhealthy(update *api.UpdateStrategy, now time.Time) bool {
	deadline := setting(update.ProgressDeadline)
	return p.Outcome() == report.Failed || p.Active() && !p.healthy(update) &&
		(p.Record != nil && p.Record.Restarts > 0 || p.Phase() == record.Running && p.RanCommands() && !p.serving() ||
			deadline > 0 && p.Edit().Attempt <= 1 && now.Sub(p.Edit().Submitted) > deadline)
}

func setting[T any](p *T) T { return *cmp.Or(p, new(T)) }

func (g *Gang) directService(groups []jobspec.PartGroup, parts []Part) (*Action, Orders) {
	if action, orders := g.revise(groups, parts); action != nil || orders.Then != nil {
		return action, orders
	}
	var orders Orders
	slots := make([]slot, g.Job.Spec.Size())
	for _, p := range parts {
		switch rank, current := RankOf(groups, p.Part); {
		case p.Job == nil && (p.Outcome() != "" || !current):
		case current:
			slots[rank].current = &p
		case rank >= 0 && p.serving():
			slots[rank].older = append(slots[rank].older, p)
		case p.Active():
			orders.Stop = append(orders.Stop, p.Key())
		}
	}
	r, room := g.Edit(), g.room(parts)
	healthy, failed := 0, 0
	for _, group := range groups {
		group.Update = cmp.Or(group.Update, &api.UpdateStrategy{})
		own := slots[group.First : group.First+group.Count]
		for _, s := range own {
			switch {
			case s.current == nil:
			case s.current.healthy(group.Update):
				healthy++
			case setting(group.Update.AutoRevert) && g.revertible() && s.current.unhealthy(group.Update, g.Now):
				return &Action{Revert: &r.Family.HealthyVersion}, Orders{}
			case s.current.Outcome() == report.Failed:
				failed, r.Reason = failed+1, s.current.Record.Reason
			}
		}
		roll(group, own, room, &orders)
	}
	switch {
	case failed > 0 && failed == len(slots):
		return g.End(report.Failed, fmt.Sprintf("all %d members failed; the last: %s", failed, r.Reason)), orders
	case healthy == len(slots) && g.Job.Form == jobspec.Admitted && r.Family.HealthyVersion != g.Job.Version:
		r.Family.HealthyVersion, r.Family.HealthyTags = g.Job.Version, tags(groups)
		r.Reason = ""
		return &Action{Save: r}, orders
	}
	return nil, orders
}

// revise passes changes that need no restart on to the running replicas.
func (g *Gang) revise(groups []jobspec.PartGroup, parts []Part) (*Action, Orders) {
	family, revisions := g.Record.Family, map[string]string{}
	for _, group := range groups {
		revisions[group.Group] = group.Revision
	}
	if maps.Equal(revisions, family.Revisions) {
		return nil, Orders{}
	}
	r := g.Edit()
	r.Family.Revisions = revisions
	if family.FirstTags == nil {
		r.Family.FirstTags = map[string]string{}
		for _, group := range groups {
			r.Family.FirstTags[group.Essence] = group.Tag
		}
		return &Action{Save: r}, Orders{}
	}
	orders := Orders{Then: &Action{Save: r}}
	for _, p := range parts {
		if _, current := RankOf(groups, p.Part); current && p.Active() && revisions[p.Group] != family.Revisions[p.Group] {
			orders.Update = append(orders.Update, Start{Part: p.Part, Replaces: p.Job})
		}
	}
	return nil, orders
}

func tags(groups []jobspec.PartGroup) []string {
	var list []string
	for _, group := range groups {
		list = append(list, group.Tag)
	}
	return list
}

// revertible reports whether an earlier version was healthy, and differs in more than its counts.
func (g *Gang) revertible() bool {
	family := g.Record.Family
	return family.HealthyTags != nil && !slices.Equal(family.HealthyTags, tags(g.PartGroups()))
}

// roll fills a group's empty slots, and moves the others to the current version: the canaries
// beside the old parts, and once those are healthy, max_parallel at a time in their place.
func roll(group jobspec.PartGroup, slots []slot, room *room, orders *Orders) {
	canaries := min(setting(group.Update.Canary), len(slots))
	budget, promoted := cmp.Or(setting(group.Update.MaxParallel), len(slots)), true
	for number, s := range slots {
		wanting := s.current == nil || !s.current.healthy(group.Update)
		if wanting && len(s.older) == 0 {
			budget--
		}
		promoted = promoted && (number >= canaries || !wanting)
	}
	for number, s := range slots {
		absent := s.current == nil || s.current.Outcome() == report.Cancelled
		replace := len(s.older) > 0 && promoted && (number < canaries || budget > 0)
		if replace && number >= canaries {
			budget--
		}
		if replace {
			orders.Stop = append(orders.Stop, activeKeys(s.older)...)
		}
		if absent && (replace || len(s.older) == 0 || number < canaries) && room.take(group.Group) {
			start := Start{Part: group.Part, Rank: group.First + number}
			if start.Number = number; s.current != nil {
				start.Replaces = s.current.Job
			}
			orders.Start = append(orders.Start, start)
		}
	}
}
