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
	// fitted is the workload as of the last refit, and pending counts the arrivals since.
	fitted  []weighted
	pending int
	refits  int
	// arrivals counts the tasks observed, learned from or not.
	arrivals int
	// engine serves the nodes of the newest cluster.
	engine *engine
}

// refitInterval is the most arrivals between two refits on a small cluster. A refit voids every
// score, so a large cluster waits for two arrivals for each node.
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
	if e := p.engine; e != nil {
		frozen.engine = newEngine(&frozen, e.inventory)
		frozen.engine.refits, frozen.engine.scorer, frozen.engine.survey, frozen.engine.epoch = e.refits, e.scorer, e.survey, e.epoch
	}
	return &frozen
}

// Policy returns the name of the policy.
func (p *Placer) Policy() string { return p.config.Policy }

// Workload returns a copy of what has been learned.
func (p *Placer) Workload() *Workload { return p.workload.Clone() }

// Observe learns that count such tasks have arrived. Call it once for each arrival, whether or not
// it is placed. Costs from before and after the call don't compare.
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
	p.workload.fade(count)
	p.workload.Add(task, count)
	p.pending += count
	interval := refitInterval
	if p.engine != nil {
		interval = max(interval, 2*len(p.engine.inventory.nodes))
	}
	if p.pending >= min(interval, p.workload.arrivals-p.pending) {
		p.fitted, p.pending = p.workload.distribution(), 0
		p.refits++
	}
}

// NewCluster returns the nodes with nothing booked. It keeps the slice, which must not change.
// Scores carry over from the last cluster as long as the nodes' order and capacity are the same.
func (p *Placer) NewCluster(nodes []Node) *Cluster {
	if p.engine == nil || !p.engine.inventory.describes(nodes) {
		p.engine = newEngine(p, newInventory(nodes))
	}
	return newCluster(p.engine, nodes)
}
