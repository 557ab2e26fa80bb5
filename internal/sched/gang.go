package sched

// Phase is how far a gang has come.
type Phase int

// The phases.
const (
	// Waiting gangs hold nothing.
	Waiting Phase = iota
	// Active gangs are admitted: starting or running.
	Active
	// Stopping gangs hold their members until those have exited. Whether such a gang waits
	// again afterwards is not the scheduler's business.
	Stopping
)

// Gang is a job that starts whole or not at all. The zero value of an option turns it off.
type Gang struct {
	// ID is unique in a snapshot, and is how reasons name the gang.
	ID string
	// Namespace limits who sees the ID: the reasons of gangs in other namespaces leave it out.
	Namespace string
	// Owner is the user whose gang it is, or "" where that isn't known.
	Owner string
	// Parent is the ID of the array or the service that the gang is one member of, or "".
	Parent string
	// Queue is the name of a queue without children, as Config.QueueFor returns it.
	Queue     string
	Priority  int
	Submitted Seconds
	Groups    []Group

	Phase Phase
	// Members is what an Active or Stopping gang holds. Within a group they are in rank order,
	// and a gang that shrinks loses the last ones.
	Members []Member
	// Started is when an Active gang was admitted.
	Started Seconds
	// NotBefore keeps a waiting gang waiting, and an elastic one from growing, until then.
	NotBefore Seconds
	// InDoubtUntil is until when an admission of a Waiting gang that seemed to fail may still take effect.
	InDoubtUntil Seconds
	// Preparing says that an Active gang has yet to run a command. It has no work to lose, and its
	// walltime hasn't begun.
	Preparing bool
	// Starting says that Nomad is still placing or starting an Active gang. Its walltime hasn't begun either, but
	// unless it is also Preparing its commands may run at any moment.
	Starting bool
	// StartDelay is how long after Started its walltime began.
	StartDelay Seconds
	// Former is what a Stopping or Waiting gang held in its last attempt. Until KeepUntil that room
	// is kept for it, from all but gangs that could have preempted it. While it has Former members,
	// the gang starts on their nodes if it fits there.
	Former    []Member
	KeepUntil Seconds
	// FormerPlaced says which of two gangs had the same room last: the one with the higher number.
	FormerPlaced uint64
	// Mobility says whether the gang may be moved, and Moves counts its stops of the kind Move.
	Mobility Mobility
	Moves    int
	// MovingTo is the new place of a Stopping or Waiting gang that is being moved, which is kept for
	// it until KeepUntil. move.go has the steps of a move.
	MovingTo []Member
	// NoPreempt keeps others from being stopped for this gang.
	NoPreempt bool
	// DefersPreemption is NoPreempt for the time being, while the nodes that the gang may use depend
	// on where another gang goes.
	DefersPreemption bool

	Walltime Seconds
	// WarnBefore is how long before the end of its walltime the gang is to be warned, and
	// Warned is whether it has been.
	WarnBefore Seconds
	Warned     bool

	// Idleness is for the idle policy of its queue.
	Idleness Idleness

	// After must all be met before the gang starts.
	After []Dependency
	// Endless gangs, such as services, run until they are stopped or reach their Walltime. No
	// reservation waits for one that has none.
	Endless bool
	// Protected gangs are never preempted.
	Protected bool
	// Grow lets an Active gang gain members, up to each group's Count.
	Grow bool
	// Exclusive gangs share their nodes with nothing else.
	Exclusive bool
	Topology  Topology
	// Throughput is the relative speed by GPU.Model. A model that is absent or 0 is never used.
	Throughput map[string]float64
	// MixModels lets a gang with a Throughput use several models at once.
	MixModels bool
	// DistinctOptional makes each Group.DistinctSet a preference, for which the gang neither waits
	// nor preempts. It does start with fewer elastic members for it.
	DistinctOptional bool
	// Sticky gangs have data on the nodes of their Former members, and don't leave those to get
	// the different GPUs that they only prefer.
	Sticky bool
}

// nameFor is how the reason of another gang may name this one.
func (g *Gang) nameFor(reader *Gang) string {
	if g.Namespace != reader.Namespace {
		return "a job of another namespace"
	}
	return g.ID
}

// endIfStarted returns the end of the gang's walltime if it starts at a moment, or forever.
func (g *Gang) endIfStarted(start Seconds) Seconds {
	if g.Walltime > 0 {
		return start + g.Walltime
	}
	return forever
}

func (g *Gang) walltimeHasBegun() bool { return !g.Preparing && !g.Starting }

// WalltimeEnd returns when an Active gang reaches its walltime, or forever. One that has yet to begin is taken to begin now.
func (g *Gang) WalltimeEnd(now Seconds) Seconds {
	if g.walltimeHasBegun() {
		return g.endIfStarted(g.Started + g.StartDelay)
	}
	return g.endIfStarted(now)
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

// Group is a set of members that ask for the same.
type Group struct {
	Name  string
	Count int
	// Min is the fewest members to start with. 0 means Count.
	Min       int
	Resources Resources
	// Variants are the ways to meet the group's GPU demand; all its members use the same one.
	// A group without GPUs has none. There are several where the milli depend on the GPU.
	Variants []Variant
	// DistinctSet is 0, or a number from 1. No two shares of the groups with that number, be they
	// of one member or of two, lie on the same GPU.
	DistinctSet int
	// Claims are things that only one member at a time can have on a node, such as "port 8080".
	Claims []string
	// Pool is the node pool that a Lack names if no node would do.
	Pool string
	// Nodes says where the group may run. Nil means anywhere.
	Nodes    *NodeFilter
	Limits   []Limit
	Topology Topology
	// Preference and Spreads only break ties. Preference is by node index, higher first, or nil.
	Preference []float64
	Spreads    []Spread
}

// Variant is the GPU demand of one member.
type Variant struct {
	Shares []Share
	// DistinctPerNode, unless it is 0, is the most members that can be kept to Group.DistinctSet on one node.
	DistinctPerNode int
	// DistinctPerNodeScope is for reasons. It ends the phrase "the most that gang_distinct_gpus allows".
	DistinctPerNodeScope string
}

// Share is 1 to 1000 milli of one GPU. Two shares may lie on the same GPU, unless
// Group.DistinctSet rules that out.
type Share struct {
	Milli int
	// GPUs says which GPUs will do. Nil means any.
	GPUs *GPUFilter
}

// MemberMilli is the GPU milli that one member asks for, in its first variant.
func (g *Group) MemberMilli() int {
	if len(g.Variants) == 0 {
		return 0
	}
	return taskOf(Resources{}, g.Variants[0].Shares).Milli()
}

// GPUMilli is what all members ask for together.
func (g *Gang) GPUMilli() (milli int) {
	for i := range g.Groups {
		milli += g.Groups[i].Count * g.Groups[i].MemberMilli()
	}
	return milli
}
