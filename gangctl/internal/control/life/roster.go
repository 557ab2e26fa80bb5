package life

import (
	"cmp"
	"maps"
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
	"caravan/internal/names"
)

// openGates opens the gates that are still closed. With gang_startup = "in_order" a group's
// opens only when the main tasks of all groups before it have started.
func (g *Gang) openGates(members []Member) *Action {
	if !g.Record.Current.Gated || g.Admitted == nil {
		return nil
	}
	// Gates that can't be opened must not keep the start from being given up.
	if len(g.preparingGroups()) > 0 && !g.Now.Before(g.preparationDeadline()) {
		return nil
	}
	open := map[string]string{}
	lastToOpen := len(g.Spec().Groups)
	for _, m := range members {
		if m.Succeeded || m.Alloc == nil || m.SpecIndex > lastToOpen {
			continue
		}
		if g.Spec().Options.InOrder && !g.commandsRun(m) {
			lastToOpen = m.SpecIndex
		}
		if _, listed := open[m.Group]; listed || g.OpenedGates[m.Group] || m.Alloc.Tasks[names.GateTask].Ended {
			continue
		}
		text, err := g.roster(members, m.Group).Encode()
		if err != nil {
			return g.End(record.Failed, err.Error())
		}
		open[m.Group] = text
	}
	if len(open) == 0 {
		return nil
	}
	return &Action{OpenGates: open}
}

// commandsRun reports whether a member's main tasks have started, and none is kept back.
func (g *Gang) commandsRun(m Member) bool {
	return g.stageOf(m.Group) == "" && mainStarted(g.SpecGroup(m.SpecIndex), m.Alloc)
}

// roster describes the gang to the members of one group.
func (g *Gang) roster(members []Member, reader string) *gate.Roster {
	spec := g.Spec()
	r := &gate.Roster{
		Token: g.Record.Current.Token, Attempt: g.Record.Attempt, Secret: g.Record.Current.Secret,
		Framework: spec.Options.Framework,
	}
	for i := range spec.Groups {
		r.Groups = append(r.Groups, rosterGroup(&spec.Groups[i]))
	}
	disks, _ := g.assignDisks(members, max(0, spec.GroupIndex(reader)))
	r.Members = g.emptyRoster()
	for _, m := range members {
		entry := gate.Member{Alloc: m.ShortID, Group: m.SpecIndex, Ports: make([]int, gate.PortCount(r.Framework))}
		if m.Alloc != nil {
			g.setAddress(&entry, m.Alloc)
		}
		if m.Alloc != nil && m.Group == reader {
			entry.Env = g.gpuEnv(&spec.Groups[m.SpecIndex], m.Alloc)
			if disk := disks[m.Alloc]; disk != nil {
				entry.Previous = gate.ShortID(disk.ID)
			}
		}
		r.Members[m.Rank] = entry
	}
	return r
}

// emptyRoster returns an entry without an allocation or an address for each rank. An entry stays empty only
// for a rank that a member has left, below one that another member still has.
func (g *Gang) emptyRoster() []gate.Member {
	groups := g.Record.Current.Groups
	entries, ports := make([]gate.Member, rankCount(groups)), make([]int, gate.PortCount(g.Spec().Options.Framework))
	for rank := range entries {
		entries[rank].Ports = ports
	}
	for _, group := range groups {
		for _, rank := range group.Ranks {
			if rank < len(entries) {
				entries[rank].Group = group.SpecIndex
			}
		}
	}
	return entries
}

func rosterGroup(group *jobspec.Group) gate.Group {
	described := gate.Group{Name: group.Name, Ranked: group.Ranked}
	for _, task := range group.Source.Tasks {
		t := gate.Task{Name: task.Name, Sets: slices.Sorted(maps.Keys(task.Env)), GPUs: group.SharesOf(task.Name)}
		if asked := task.Resources; asked != nil {
			t.CPU, t.Cores, t.MemoryMiB = *cmp.Or(asked.CPU, new(0)), *cmp.Or(asked.Cores, new(0)), *cmp.Or(asked.MemoryMB, new(0))
		}
		described.Tasks = append(described.Tasks, t)
	}
	return described
}

// setAddress gives a roster's entry the address and the ports of its allocation.
func (g *Gang) setAddress(entry *gate.Member, alloc *nomad.Alloc) {
	for _, port := range alloc.Holdings.Ports {
		for i := range entry.Ports {
			if port.Label == gate.PortLabel(i) {
				entry.Ports[i], entry.Address = port.Value, port.HostIP
			}
		}
	}
	if node := g.Nodes[alloc.NodeID]; node != nil {
		entry.Address = cmp.Or(node.Meta[names.NodeMetaAddress], entry.Address)
	}
}
