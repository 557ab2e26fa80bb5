package sinfo

import (
	"cmp"
	"fmt"
	"slices"

	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/view"
)

type field = view.Field[line]

const notKnown = "N/A"

// fields begins with those that have letters, in the order of %all.
var fields = view.Fields[line]{
	fixed("a", "available", "AVAIL", "up"),
	alike("b", "features_act", "ACTIVE_FEATURES", view.Node.FeatureList),
	least("c", "cpus", "CPUS", cpus),
	fixed("d", "disk", "TMP_DISK", "0"),
	fixed("e", "freemem", "FREE_MEM", notKnown),
	alike("f", "features", "AVAIL_FEATURES", view.Node.FeatureList),
	fixed("g", "groups", "GROUPS", "all"),
	fixed("h", "oversubscribe", "OVERSUBSCRIBE", "NO"),
	text("l", "time", "TIMELIMIT", func(l line) string { return view.Limit(l.partition.Walltimes.Max, view.ShortSpan, "infinite") }),
	least("m", "memory", "MEMORY", func(n view.Node) int { return n.MemoryMiB }),
	alike("n", "nodehost", "HOSTNAMES", func(n view.Node) string { return cmp.Or(n.Name, "n/a") }).SortedBy(byName),
	alike("o", "nodeaddr", "NODE_ADDR", func(n view.Node) string { return cmp.Or(n.Address, "n/a") }),
	fixed("p", "prioritytier", "PRIO_TIER", "1"),
	fixed("r", "root", "ROOT", "no"),
	fixed("s", "size", "JOB_SIZE", "1-infinite"),
	alike("t", "statecompact", "STATE", func(n view.Node) string { return shortStates[n.State()] }).SortedBy(byState),
	fixed("u", "user", "USER", "Unknown"),
	fixed("v", "version", "VERSION", getopt.SlurmVersion),
	fixed("w", "weight", "WEIGHT", "1"),
	text("z", "socketcorethread", "S:C:T", func(l line) string { return l.least(cpus) + ":1:1" }),
	text("A", "nodeai", "NODES(A/I)", func(l line) string { return fmt.Sprintf("%d/%d", l.sum(isBusy), l.sum(isIdle)) }),
	fixed("B", "maxcpuspernode", "MAX_CPUS_PER_NODE", view.Unlimited),
	text("C", "cpusstate", "CPUS(A/I/O/T)", func(l line) string { return l.shares(usedCPUs, idleCPUs, cpus) }),
	view.NumberField("D", "nodes", "NODES", func(l line) int { return len(l.nodes) }),
	alike("E", "reason", "REASON", func(n view.Node) string { return cmp.Or(n.Reason(), "none") }),
	text("F", "nodeaiot", "NODES(A/I/O/T)", func(l line) string { return l.shares(isBusy, isIdle, func(view.Node) int { return 1 }) }),
	alike("G", "gres", "GRES", func(n view.Node) string { return n.Gres }),
	fixed("H", "timestamp", "TIMESTAMP", "Unknown"),
	fixed("I", "priorityjobfactor", "PRIO_JOB_FACTOR", "1"),
	text("L", "defaulttime", "DEFAULTTIME", func(l line) string { return view.Limit(l.partition.Walltimes.Default, view.ShortSpan, "n/a") }),
	fixed("M", "preemptmode", "PREEMPT_MODE", "REQUEUE"),
	text("N", "nodelist", "NODELIST", func(l line) string { return view.NodeList(l.nodes) }).SortedBy(byName),
	fixed("O", "cpusload", "CPU_LOAD", notKnown),
	text("P", "partition", "PARTITION", func(l line) string { return l.partition.Name + view.Either(l.partition.Default, "*", "") }),
	text("R", "partitionname", "PARTITION", func(l line) string { return l.partition.Name }),
	fixed("S", "allocnodes", "ALLOCNODES", "all"),
	alike("T", "statelong", "STATE", view.Node.State).SortedBy(byState),
	fixed("U", "userlong", "USER", "Unknown"),
	text("V", "cluster", "CLUSTER", func(l line) string { return cmp.Or(l.cluster, notKnown) }),
	least("X", "sockets", "SOCKETS", cpus),
	fixed("Y", "cores", "CORES", "1"),
	fixed("Z", "threads", "THREADS", "1"),

	alike("", "allocmem", "ALLOCMEM", func(n view.Node) string { return view.Number(n.UsedMemoryMiB) }),
	alike("", "gresused", "GRES_USED", func(n view.Node) string { return n.GresUsed }),
	alike("", "statecomplete", "STATECOMPLETE", view.Node.State),
	fixed("", "comment", "COMMENT", "(null)"),
	fixed("", "extra", "EXTRA", "(null)"),
}

// The headers of the fields that sum nodes up, and so don't tell them apart. Those of sizes do with --exact.
var (
	sumHeaders  = []string{"NODES", "NODELIST", "NODES(A/I)", "NODES(A/I/O/T)", "CPUS(A/I/O/T)"}
	sizeHeaders = []string{"CPUS", "MEMORY", "SOCKETS", "S:C:T"}
)

var (
	text  = view.TextField[line]
	fixed = view.FixedField[line]
)

// alike returns a field in which all nodes of a line are the same.
func alike(letter, names, header string, value func(view.Node) string) field {
	return text(letter, names, header, func(l line) string {
		if len(l.nodes) == 0 {
			return "n/a"
		}
		return value(l.nodes[0])
	})
}

func least(letter, names, header string, size func(view.Node) int) field {
	return text(letter, names, header, func(l line) string { return l.least(size) }).SortedBy(view.By(func(l line) int {
		smallest, _ := l.extremes(size)
		return smallest
	}))
}

func (l line) extremes(size func(view.Node) int) (smallest, largest int) {
	for i, node := range l.nodes {
		if i == 0 || size(node) < smallest {
			smallest = size(node)
		}
		largest = max(largest, size(node))
	}
	return smallest, largest
}

// least has a plus if some nodes have more.
func (l line) least(size func(view.Node) int) string {
	smallest, largest := l.extremes(size)
	return view.Number(smallest) + view.Either(largest > smallest, "+", "")
}

func (l line) sum(amount func(view.Node) int) (total int) {
	for _, node := range l.nodes {
		total += amount(node)
	}
	return total
}

// shares is allocated/idle/other/total.
func (l line) shares(allocated, idle, all func(view.Node) int) string {
	return fmt.Sprintf("%d/%d/%d/%d", l.sum(allocated), l.sum(idle), l.sum(all)-l.sum(allocated)-l.sum(idle), l.sum(all))
}

func cpus(n view.Node) int { return n.CPUs }

func usedCPUs(n view.Node) int { return n.UsedCPUs }

func idleCPUs(n view.Node) int {
	if n.Unavailable != "" {
		return 0
	}
	return n.CPUs - n.UsedCPUs
}

func isBusy(n view.Node) int { return min(1, n.UsedCPUs) }

func isIdle(n view.Node) int { return min(1, idleCPUs(n)) * (1 - isBusy(n)) }

var shortStates = map[string]string{
	view.NodeIdle: "idle", view.NodeMixed: "mix", view.NodeAllocated: "alloc", view.NodeReserved: "resv",
	view.NodeDraining: "drng", view.NodeDrained: "drain", view.NodeDown: "down",
}

// byState has the order of Slurm's numbers for the states.
func byState(a, b line) int {
	order := []string{view.NodeDown, view.NodeIdle, view.NodeAllocated, view.NodeMixed, view.NodeReserved, view.NodeDrained, view.NodeDraining}
	return slices.Index(order, a.first().State()) - slices.Index(order, b.first().State())
}

func byName(a, b line) int { return view.CompareHosts(a.first().Name, b.first().Name) }
