package sinfo

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
)

// line is some nodes of a partition that look alike in the chosen columns. A partition without nodes has one line.
type line struct {
	partition *view.Partition
	nodes     []view.Node
	cluster   string
}

// lines puts nodes that look alike on one line. They are in the order of the partitions, with the busier nodes first.
func (l *listing) lines(cluster *view.Cluster, layout view.Layout[line]) (lines []line) {
	type nodeOnLine struct {
		line int
		node *report.SlurmNode
	}
	positions, counted := map[string]int{}, map[nodeOnLine]bool{}
	for i := range cluster.Partitions {
		p, first := &cluster.Partitions[i], len(lines)
		if !view.Allows(l.partitions, p.Name) {
			continue
		}
		for n, node := range p.Nodes {
			if !l.wants(node) {
				continue
			}
			alone := line{partition: p, nodes: []view.Node{node}, cluster: l.Cluster}
			look := l.look(alone, layout) + view.Either(l.Has("Node"), fmt.Sprint(i, n), "")
			position, seen := positions[look]
			if !seen {
				position, positions[look] = len(lines), len(lines)
				lines = append(lines, line{partition: p, cluster: l.Cluster})
			}
			// Without a column for partitions, a node that is in several counts once.
			if !counted[nodeOnLine{position, node.SlurmNode}] {
				counted[nodeOnLine{position, node.SlurmNode}] = true
				lines[position].nodes = append(lines[position].nodes, node)
			}
		}
		if len(lines) == first && shows(layout, "PARTITION") && !l.Has("Node") {
			lines = append(lines, line{partition: p, cluster: l.Cluster})
		}
	}
	rank := func(l line) int {
		return slices.IndexFunc(cluster.Partitions, func(p view.Partition) bool { return p.Name == l.partition.Name })
	}
	for _, l := range lines {
		slices.SortStableFunc(l.nodes, func(a, b view.Node) int { return view.CompareHosts(a.Name, b.Name) })
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Or(rank(a)-rank(b), byState(b, a)) })
	return lines
}

// look is the same for nodes that may share a line.
func (l *listing) look(alone line, layout view.Layout[line]) string {
	var texts []string
	for _, column := range layout {
		if column.Field != nil && !slices.Contains(sumHeaders, column.Header) && (l.Has("exact") || !slices.Contains(sizeHeaders, column.Header)) {
			texts = append(texts, column.Text(alone))
		}
	}
	return strings.Join(texts, "\x00") + "\x00"
}

// first returns an idle node without a name for a line that has none.
func (l line) first() view.Node {
	if len(l.nodes) == 0 {
		return view.Node{SlurmNode: &report.SlurmNode{}}
	}
	return l.nodes[0]
}
