package loop

import (
	"cmp"
	"slices"

	"caravan/gangctl/internal/jobspec"
)

// limitLine marks the waiting gangs past the config's limit, which the scheduler isn't shown.
// Namespaces take the places in turn, so that a flood in one keeps no other out.
func (c *Controller) limitLine() {
	c.waiting = 0
	for _, g := range c.gangs {
		if g.overflow = false; g.newcomer() {
			c.waiting++
		}
	}
	if c.waiting <= c.config.MaxWaiting {
		return
	}
	byNamespace := map[string][]*gang{}
	for _, g := range c.gangs {
		if g.newcomer() {
			byNamespace[g.key.Namespace] = append(byNamespace[g.key.Namespace], g)
		}
	}
	var lines [][]*gang
	for _, line := range byNamespace {
		lines = append(lines, line)
	}
	// What a short line leaves of its share goes to the longer ones.
	slices.SortFunc(lines, func(a, b []*gang) int {
		return cmp.Or(len(a)-len(b), cmp.Compare(a[0].key.Namespace, b[0].key.Namespace))
	})
	places := c.config.MaxWaiting
	for i, line := range lines {
		share := min(len(line), places/(len(lines)-i))
		places -= share
		slices.SortFunc(line, func(a, b *gang) int {
			return cmp.Or(b.Job.Priority-a.Job.Priority, cmp.Compare(a.Job.Index, b.Job.Index))
		})
		for _, g := range line[share:] {
			// Others have been stopped for one that is promised room.
			g.overflow = !slices.Contains(c.decision.Promised, g.key.String())
		}
	}
}

// newcomer reports whether a gang waits for its first attempt. The parts of a job don't count:
// only a few of them wait at a time.
func (g *gang) newcomer() bool {
	if !g.held() || g.Job.Spec.Problem != nil || g.Job.Spec.Kind != jobspec.Gang {
		return false
	}
	return (g.Record == nil || g.Record.Attempt == 0 && g.Record.Current.Cause == "") && g.Admissible() && !g.derived()
}
