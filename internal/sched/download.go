package sched

import "slices"

// downloadInTheWay returns a gang that a preemptor needs gone, and that can't be stopped because
// it downloads. It returns nil if the preemptor wouldn't fit even after the downloads.
func (c *cycle) downloadInTheWay(e *entry, victims []*victim) *Gang {
	var downloading []*holder
	for _, v := range victims {
		if v.whole && v.holder.gang.downloads() > 0 && v.holder.kept == nil && v.allowed(e) {
			downloading = append(downloading, v.holder)
		}
	}
	if len(downloading) == 0 {
		return nil
	}
	each := func(change func(*Member, tenancy)) {
		for _, h := range downloading {
			for i := range h.members {
				if h.members[i].Downloading {
					change(&h.members[i], h.tenancy())
				}
			}
		}
	}
	each(c.soon().give)
	defer each(c.soon().take)
	if !c.fitsSoon(e) && len(c.choose(e, slices.Clone(victims))) == 0 {
		return nil
	}
	return downloading[0].gang
}

// downloads counts the members that can't be stopped yet.
func (g *Gang) downloads() int {
	n := 0
	for i := range g.Members {
		if g.Members[i].Downloading {
			n++
		}
	}
	return n
}
