package placement

// Config sets up a Placer.
type Config struct {
	// Policy is one of Policies, or "" for Default.
	Policy string
	// Workload is what is known at the start, or nil. The placer works on a copy.
	Workload *Workload
	// Fixed keeps Observe from changing the workload, for a caller who knows the workload.
	Fixed bool
	// Prior makes a placer that has seen few tasks also expect tasks of a whole GPU.
	Prior bool
	// Seed matters only to the policy Random.
	Seed uint64
}

// Placer is a policy and what it has learned. Keep it across cycles.
type Placer struct {
	config   Config
	workload *Workload
	// fitted is the workload that the policy goes by. It is brought up to date, or refitted, only now
	// and then, and pending counts the arrivals since.
	fitted  []weightedShape
	pending int
	refits  int
	// arrivals counts the tasks observed, learned from or not.
	arrivals int
	// scores is for the nodes of the newest cluster, or nil before the first.
	scores *scoreCache
}

// refitInterval is the most arrivals between two refits on a small cluster. A refit invalidates
// every score, so a large cluster waits for two arrivals for each node.
const refitInterval = 1024

// New returns a placer, or CheckPolicy's error.
func New(config Config) (*Placer, error) {
	if config.Policy == "" {
		config.Policy = Default
	}
	if err := CheckPolicy(config.Policy); err != nil {
		return nil, err
	}
	p := &Placer{config: config, workload: config.Workload.Clone()}
	p.fitted = p.workload.distribution()
	return p, nil
}

// Clone returns a placer that places and learns as this one would from now on. It shares nothing
// with it that can change, and only reads it, so several goroutines may call Clone at once.
func (p *Placer) Clone() *Placer {
	cloned := p.Frozen()
	cloned.workload = p.workload.Clone()
	return cloned
}

// Frozen is a cheaper Clone that only places: it has no workload, and ignores Observe.
func (p *Placer) Frozen() *Placer {
	frozen := *p
	frozen.workload = nil
	if cache := p.scores; cache != nil {
		frozen.scores = newScoreCache(&frozen, cache.inventory)
		frozen.scores.refits, frozen.scores.scorer, frozen.scores.pricing, frozen.scores.epoch = cache.refits, cache.scorer, cache.pricing, cache.epoch
	}
	return &frozen
}

// Policy returns the name of the policy.
func (p *Placer) Policy() string { return p.config.Policy }

// Workload returns a copy of what has been learned.
func (p *Placer) Workload() *Workload { return p.workload.Clone() }

// Observe learns that count such tasks have arrived. Call it once for each arrival, whether or not
// it is placed. Costs from before and after the call aren't comparable.
func (p *Placer) Observe(task Task, count int) {
	if p.workload == nil {
		return
	}
	p.arrivals += max(count, 0)
	if p.config.Fixed || count <= 0 {
		return
	}
	// One huge job says little more about the next job than a large one does.
	count = min(count, 64)
	p.workload.decay(count)
	p.workload.Add(task, count)
	p.pending += count
	interval := refitInterval
	if p.scores != nil {
		interval = max(interval, 2*len(p.scores.inventory.nodes))
	}
	if p.pending >= min(interval, p.workload.arrivals-p.pending) {
		p.fitted, p.pending = p.workload.distribution(), 0
		p.refits++
	}
}

// NewCluster returns the nodes with nothing booked. It keeps the slice, which must not change.
// Scores carry over from the last cluster as long as the nodes' order and capacity are the same.
func (p *Placer) NewCluster(nodes []Node) *Cluster {
	if p.scores == nil || !p.scores.inventory.describes(nodes) {
		p.scores = newScoreCache(p, newInventory(nodes))
	}
	return newCluster(p.scores, nodes)
}
