// Package sinfo is Slurm's sinfo: the partitions, and the states of their nodes.
package sinfo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/slurmjob/hostlist"
)

var options = slices.Concat([]getopt.Option{
	{Name: "all", Short: "a", Help: "the default: no partition is hidden"},
	{Name: "dead", Short: "d", Help: "only the nodes that are down"},
	{Name: "exact", Short: "e", Help: "put only nodes of one size on a line"},
	{Name: "format", Short: "o", Value: "FORMAT", Help: `columns by their letters, as in "%P %.5D %G"`},
	{Name: "Format", Short: "O", Value: "FIELDS", Help: "columns by their names, as in NodeList,GresUsed:40"},
	{Name: "hide", Help: "the default: no partition is hidden"},
	{Name: "list-reasons", Short: "R", Help: "why nodes take no work"},
	{Name: "long", Short: "l", Help: "more columns"},
	{Name: "Node", Short: "N", Help: "a line for each node"},
	{Name: "nodes", Short: "n", Value: "NODES", Help: "only these nodes"},
	{Name: "noheader", Short: "h", Help: "no line of headers"},
	{Name: "partition", Short: "p", Value: "PARTITIONS", Help: "only these partitions"},
	{Name: "responding", Short: "r", Help: "only the nodes that aren't down"},
	{Name: "sort", Short: "S", Value: "KEYS", Help: "the order, by the letters of columns, as in P,-D"},
	{Name: "states", Short: "t", Value: "STATES", Help: "only the nodes in these states"},
	{Name: "summarize", Short: "s", Help: "a line for each partition"},
	view.ClustersOption, view.IterateOption, view.NoConvertOption,
	{Name: "verbose", Short: "v", Ignored: "gangctl gpus tells more"},
	{Name: "future", Short: "F", Ignored: "there are no future nodes"},
	{Name: "reservation", Short: "T", Refused: "gangctl reserve lists them"},
}, view.FederationOptions, view.DumpOptions)

// Command returns sinfo.
func Command() cli.Command {
	return getopt.Program{Name: "sinfo", Summary: "List the partitions and their nodes.", Options: options, Main: run}.Command()
}

// listing is what the options ask for.
type listing struct {
	*view.Session
	partitions, nodes []string
	// states is nil for all.
	states []string
}

func run(ctx context.Context, r *getopt.Run) error {
	if len(r.Words) > 0 {
		return fmt.Errorf("%s is no option: name nodes with --nodes, and partitions with --partition", r.Words[0])
	}
	session, err := view.Open(ctx, r)
	if err != nil {
		return err
	}
	l := &listing{Session: session, partitions: session.List("partition", "SINFO_PARTITION")}
	if l.nodes, err = hostlist.Expand(l.Value("nodes", "")); err != nil {
		return fmt.Errorf("--nodes: %w", err)
	}
	if err := l.readStates(); err != nil {
		return err
	}
	return l.Repeat(ctx, r.Has("long"), func() error { return l.show(ctx) })
}

// stateWords has the states that each word of --states chooses. Some of Slurm's never occur here.
var stateWords = map[string][]string{
	"idle": {view.NodeIdle, view.NodeReserved, view.NodeDrained}, "mixed": {view.NodeMixed}, "allocated": {view.NodeAllocated, view.NodeMixed, view.NodeDraining},
	"drain": {view.NodeDrained, view.NodeDraining}, "drained": {view.NodeDrained}, "draining": {view.NodeDraining}, "drng": {view.NodeDraining},
	"down": {view.NodeDown}, "no_respond": {view.NodeDown}, "reserved": {view.NodeReserved}, "resv": {view.NodeReserved},
	"completing": {}, "fail": {}, "future": {}, "maint": {}, "planned": {}, "power_down": {}, "powered_down": {}, "reboot": {}, "unknown": {},
}

func (l *listing) readStates() error {
	words, known := l.List("states", ""), slices.Sorted(maps.Keys(stateWords))
	if len(words) == 0 && l.Has("list-reasons") {
		words = []string{"down", "drain"}
	}
	if slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, "all") }) {
		return nil
	}
	for _, word := range words {
		i := slices.IndexFunc(known, func(name string) bool { return strings.HasPrefix(name, strings.ToLower(word)) })
		if i < 0 {
			return fmt.Errorf("Bad state string: %q\nvalid states: %s", word, strings.Join(known, ",")) //nolint:staticcheck // This is Slurm's message.
		}
		l.states = append(append([]string{}, l.states...), stateWords[known[i]]...)
	}
	return nil
}

func (l *listing) wants(n view.Node) bool {
	down := n.State() == view.NodeDown
	return view.Allows(l.nodes, n.Name) && (l.states == nil || slices.Contains(l.states, n.State())) && (down || !l.Has("dead")) && (!down || !l.Has("responding"))
}

// standardLayout returns the format and the order that the options choose. The columns of names are as wide as those.
func (l *listing) standardLayout(cluster *view.Cluster) (format, order string) {
	partition, node, long := len("PARTITION"), len("NODELIST"), l.Has("long")
	for _, p := range cluster.Partitions {
		partition = max(partition, len(p.Name)+len(view.Either(p.Default, "*", "")))
	}
	for _, n := range cluster.Nodes {
		node = max(node, len(n.Name))
	}
	widths := strings.NewReplacer("{P}", view.Number(partition), "{N}", view.Number(node))
	switch {
	case l.Has("summarize"):
		format = "%{P}P %.5a %.10l %.16F %N"
	case l.Has("list-reasons"):
		format, order = view.Either(long, "%20E %12U %19H %6t %N", "%20E %9u %19H %N"), "N"
	case l.Has("Node"):
		format = view.Either(long, "%{N}N %.7D %.{P}P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E", "%{N}N %.7D %.{P}P %6t")
	default:
		format = view.Either(long, "%{P}P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N", "%{P}P %.5a %.10l %.6D %.6t %N")
	}
	return widths.Replace(format), cmp.Or(order, view.Either(l.Has("Node"), "N", ""))
}

func (l *listing) show(ctx context.Context) error {
	cluster, err := l.ReadCluster(ctx)
	if err != nil {
		return err
	}
	if cluster.Anonymous && len(l.nodes) > 0 {
		return errors.New("--nodes: " + view.NeedsNodeRead)
	}
	format, keys := l.standardLayout(cluster)
	variables := view.Either(slices.ContainsFunc([]string{"summarize", "list-reasons", "Node", "long"}, l.Has), "", "SINFO")
	layout, err := view.ChooseLayout(l.Session, fields, variables, format, "node")
	if err != nil {
		return err
	}
	order, err := fields.ParseSort(cmp.Or(l.Value("sort", "SINFO_SORT"), keys))
	if err != nil {
		return err
	}
	lines := l.lines(cluster, layout)
	slices.SortStableFunc(lines, order)
	if cluster.Anonymous && shows(layout, "NODELIST", "HOSTNAMES", "NODE_ADDR") {
		l.Warn(view.NeedsNodeRead)
	}
	return layout.Print(l.Out, lines, !l.Has("noheader"))
}

func shows(layout view.Layout[line], headers ...string) bool {
	return slices.ContainsFunc(layout, func(c view.Column[line]) bool { return c.Field != nil && slices.Contains(headers, c.Header) })
}
