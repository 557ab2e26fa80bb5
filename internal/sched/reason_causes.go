package sched

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// cause is why some nodes take no further member of a group.
type cause struct {
	// text reads well after a number of nodes, with subject in place of its %s if it has one.
	text, subject string
	// short is the least that any of the nodes is short by, in unit, or 0 where that has no meaning.
	short int64
	unit  string
	nodes int
}

func (c cause) String() string {
	text := fmt.Sprint(c.nodes, " ", c.text)
	if c.subject != "" {
		text = strings.Replace(text, "%s", c.subject, 1)
	}
	if c.short <= 0 {
		return text
	}
	by := "by"
	if c.nodes > 1 {
		by = "by at least"
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s %d %s", text, by, c.short, c.unit))
}

// causes counts nodes by cause.
type causes []cause

// add counts one more node.
func (cs causes) add(why cause) causes {
	for i := range cs {
		if c := &cs[i]; c.text == why.text && c.subject == why.subject {
			c.nodes, c.short = c.nodes+1, min(c.short, why.short)
			return cs
		}
	}
	why.nodes = 1
	return append(cs, why)
}

type causesKey struct {
	room  *room
	shape *shape
	// onlyWithoutFit selects the nodes on which no member fits.
	onlyWithoutFit bool
}

// causesText says why the nodes take no more members of a group.
func (f *shortageFinder) causesText(p *draft, group int) string {
	if len(p.room.nodes) == 0 {
		return "the cluster has no nodes"
	}
	var all causes
	if f.plannedWhole[p.demand] {
		counts := p.fitCounts(group)
		for node := range p.room.nodes {
			all = all.add(p.cause(group, node, counts.on(node)))
		}
	} else {
		all = slices.Clone(f.shapeCauses(p.room, p.shape(group)))
	}
	slices.SortFunc(all, func(a, b cause) int {
		return cmp.Or(cmp.Compare(b.nodes, a.nodes), cmp.Compare(a.text, b.text), cmp.Compare(a.subject, b.subject))
	})
	texts := make([]string, len(all))
	for i, why := range all {
		texts[i] = why.String()
	}
	return fmt.Sprintf("of %s, %s", plural(len(p.room.nodes), "node"), joinFirstFew(texts, ", "))
}

// shapeCauses returns the causes of all nodes. Those of the nodes that are ruled out whatever the
// shape's Resources are worked out once, for all shapes that differ only in Resources.
func (f *shortageFinder) shapeCauses(r *room, sh *shape) causes {
	key, sharedKey := causesKey{r, sh, false}, causesKey{r, sh.withoutResources, true}
	if all, ok := f.causes[key]; ok {
		return all
	}
	upper := r.fitCounts(sh.withoutResources)
	shared, ok := f.causes[sharedKey]
	if !ok {
		for node := range r.nodes {
			if upper.on(node) == 0 {
				shared = shared.add(r.cause(sh.withoutResources, node, 0))
			}
		}
		f.causes[sharedKey] = shared
	}
	all := slices.Clone(shared)
	for node := range upper.nodes() {
		all = all.add(r.cause(sh, node, sh.limitByResources(&r.nodes[node], upper.on(node))))
	}
	f.causes[key] = all
	return all
}
