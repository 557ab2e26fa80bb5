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
	// unit is that of short, the least that any of the nodes is short by.
	unit  string
	short int64
	nodes int
}

// causes counts nodes by cause.
type causes []cause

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
	// barred selects only the nodes that hold no member.
	barred bool
}

// causes says why the nodes take no more members of a group.
func (c *cycle) causes(t *trial, group int) string {
	if len(t.room.spaces) == 0 {
		return "the cluster has no nodes"
	}
	var all causes
	if t.ask.examined {
		holds := t.census(group).holds
		for node := range t.room.spaces {
			all = all.add(t.cause(group, node, int64(holds[node])))
		}
	} else {
		all = slices.Clone(c.shapeCauses(t.room, t.flavor.shapes[group]))
	}
	slices.SortFunc(all, func(a, b cause) int {
		return cmp.Or(cmp.Compare(b.nodes, a.nodes), cmp.Compare(a.text, b.text), cmp.Compare(a.subject, b.subject))
	})
	texts := make([]string, len(all))
	for i, why := range all {
		texts[i] = why.String()
	}
	return fmt.Sprintf("of %s, %s", plural(len(t.room.spaces), "node"), listed(texts, ", "))
}

// shapeCauses looks at the nodes that a shape's outline rules out once for all such shapes.
func (c *cycle) shapeCauses(r *room, sh *shape) causes {
	known, key, barredKey := c.explained.causes, causesKey{r, sh, false}, causesKey{r, sh.outline, true}
	if all, ok := known[key]; ok {
		return all
	}
	outline := r.census(sh.outline)
	barred, ok := known[barredKey]
	if !ok {
		for node, holds := range outline.holds {
			if holds == 0 {
				barred = barred.add(r.cause(sh.outline, node, 0))
			}
		}
		known[barredKey] = barred
	}
	all := slices.Clone(barred)
	for node := range outline.nodes() {
		all = all.add(r.cause(sh, node, int64(r.feeds(node, sh, int64(outline.holds[node])))))
	}
	known[key] = all
	return all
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

// cause adds what the gang's other members rule out to the room's cause.
func (t *trial) cause(group, node int, holds int64) cause {
	sh := t.flavor.shapes[group]
	if limit := t.exceeds(group, node); limit != nil && sh.passes(node) {
		return cause{text: "ruled out by %s", subject: limit.Name}
	}
	if level := t.strays(group, node); level != nil && sh.passes(node) && (holds > 0 || level.of[node] < 0) {
		return cause{text: "outside the one %s that it must stay in", subject: level.name}
	}
	return t.room.cause(sh, node, holds)
}

// cause returns what keeps a member off a node, once it has all those that it holds.
func (r *room) cause(sh *shape, node int, holds int64) cause {
	s := &r.spaces[node]
	switch {
	case !sh.passes(node):
		return cause{text: sh.nodes.Causes[sh.nodes.Cause[node]-1]}
	case s.tenants.exclusive > 0:
		return cause{text: "held by an exclusive gang"}
	case !sh.tolerates(s):
		return cause{text: "too busy for an exclusive gang"}
	case sh.byGPUs(node, s) <= holds:
		return sh.gpuCause(node, s, holds)
	case sh.distinctSet != 0 && r.byDistinctGPUs(node, sh) <= holds:
		return r.distinctCause(node, sh, holds)
	case len(sh.claims) > 0 && (holds > 0 || sh.clash(s) != ""):
		return cause{text: "with %s taken", subject: cmp.Or(sh.clash(s), sh.claims[0])}
	}
	return resourceCause(sh.needs(&r.cluster.nodes[node]), s.Resources, holds)
}

func resourceCause(need, free Resources, holds int64) cause {
	for _, r := range [...]struct {
		text, unit string
		need, free int64
	}{
		{"short of cores", "", need.Cores, free.Cores},
		{"short of CPU", "MHz", need.CPU, free.CPU},
		{"short of memory", "MiB", need.Memory, free.Memory},
		{"short of disk", "MiB", need.Disk, free.Disk},
	} {
		if short := r.need*(holds+1) - r.free; r.need > 0 && short > 0 {
			return cause{text: r.text, unit: r.unit, short: short}
		}
	}
	return cause{text: "with no way to lay its shares on the GPUs"}
}

func (sh *shape) gpuCause(node int, s *space, holds int64) cause {
	why := cause{text: "short of GPU room", unit: "milli"}
	for i := range sh.kinds {
		kind := &sh.kinds[i]
		matching, healthy, remainder := false, false, int32(0)
		for gpu, free := range s.gpus {
			if kind.accepts(node, gpu) {
				matching, healthy = true, healthy || free > unusable/2
				remainder = max(remainder, free%kind.milli)
			}
		}
		switch {
		case len(s.gpus) == 0:
			return cause{text: "without GPUs"}
		case (!matching || kind.filteredOut(node, s) != "") && kind.filter.cause(node) != "":
			return cause{text: kind.filter.cause(node)}
		case !matching && len(sh.request.Models) == 1:
			return cause{text: "without a suitable %s", subject: sh.request.Models[0]}
		case !matching:
			return cause{text: "without a suitable GPU"}
		case !healthy:
			return cause{text: "without a healthy GPU"}
		}
		if missing := int64(kind.count)*(holds+1) - int64(kind.slots(node, s)); missing > 0 {
			why.short += missing*int64(kind.milli) - int64(remainder)
		}
	}
	why.short = max(why.short, sh.milli*(holds+1)-s.milli())
	return why
}

// filteredOut says why a share can't have a GPU of a node that has room for it, or returns "".
func (p *part) filteredOut(node int, s *space) string {
	for gpu, free := range s.gpus {
		if free >= p.milli && !p.accepts(node, gpu) {
			return p.filter.cause(node)
		}
	}
	return ""
}

// cause says why GPUs of a node don't pass, or returns "" if that isn't known.
func (f *GPUFilter) cause(node int) string {
	if f == nil || f.Cause == nil || f.Cause[node] == 0 {
		return ""
	}
	return f.Causes[f.Cause[node]-1]
}
