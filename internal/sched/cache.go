package sched

import "caravan/internal/placement"

// spareCatalogGangs is how many gangs the catalog may remember beyond twice those of the snapshot.
const spareCatalogGangs = 256

// cache is what a Scheduler keeps from one decision to the next. It only saves time: a decision is
// the same without it. Its zero value is empty.
type cache struct {
	cluster *cluster
	catalog *catalog
	policy  *policyClusters
}

// update drops what no longer describes the snapshot, and makes what is missing.
func (c *cache) update(snapshot *Snapshot, config Config, placer *placement.Placer) {
	if c.cluster == nil || !sameSlice(c.cluster.nodes, snapshot.Nodes) {
		*c = cache{cluster: newCluster(snapshot.Nodes, config.Levels)}
	}
	// Starting anew is how the catalog forgets the gangs that have ended or been replaced.
	if c.catalog == nil || len(c.catalog.byGang) > 2*len(snapshot.Gangs)+spareCatalogGangs || !sameSlice(c.catalog.narrowings.advance, snapshot.Advance) {
		c.catalog = newCatalog(c.cluster)
		c.catalog.narrowings.advance = snapshot.Advance
	}
	if c.policy == nil {
		c.policy = &policyClusters{placer: placer, nodes: c.cluster.policyNodes}
	}
	c.policy.takeAllBack()
}

// sameSlice reports whether two slices are the very same memory, and not merely equal.
func sameSlice[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }
