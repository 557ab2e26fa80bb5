package sched

// NodeFilter is the outcome of the checks that don't depend on load. Filters are immutable and
// shared between groups that ask for the same, so their addresses serve as cache keys.
type NodeFilter struct {
	// Cause has an entry for each node: 0 if it passes, or else an index into Causes, plus 1.
	Cause []uint16
	// Causes read well after a number of nodes, as in "3 not in node pool \"a100\"".
	Causes []string
	// Lasting is the filter as it would be with every node in service: none draining, ineligible or
	// down. It is nil if that makes no difference.
	Lasting *NodeFilter
}

// GPUFilter is immutable and shared, as a NodeFilter is.
type GPUFilter struct {
	// Mask has an entry for each node, with bit i set if GPU i passes.
	Mask []uint64
	// Models lists the models of the GPUs that pass, sorted, or is nil if every model has one.
	Models []string
	// Cause and Causes are as in a NodeFilter, and say why GPUs of a node don't pass, as in
	// "3 with GPUs excluded by the constraint ...". They may be nil.
	Cause  []uint16
	Causes []string
	// Lasting is the filter without what it excludes only for now, or nil if there is nothing such.
	Lasting *GPUFilter
}

// Limit allows at most Max members on the nodes that share a value.
type Limit struct {
	// Name is how a reason refers to the limit, such as "distinct_hosts".
	Name string
	// Values is by node index. A node whose value is "" can't be used.
	Values []string
	Max    int
	// WholeGang counts the members of every group, not only of this one.
	WholeGang bool
	// Temporary limits may be lifted, so they are no cause to say that a gang can never start.
	Temporary bool
}

// Spread prefers to divide a group's members among values.
type Spread struct {
	// Values is by node index.
	Values []string
	Weight float64
	// Targets is the wanted part, 0 to 1, by value. Empty means evenly.
	Targets map[string]float64
}

// Topology names levels of Config.Levels.
type Topology struct {
	Required  string
	Preferred string
}
