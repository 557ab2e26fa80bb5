// Package fit tells the scheduler what Nomad would say of a job on each node, load aside.
package fit

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"unique"

	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// Cluster is one version of the nodes. It isn't safe for concurrent use, but its fields are.
type Cluster struct {
	// Nodes and Sched have the same nodes in the same order.
	Nodes []*nomad.Node
	Sched []sched.Node
	// Index finds a node by ID.
	Index map[string]int

	matcher
	// memo keeps what was worked out for one group, for the next that asks the same.
	memo map[key]any
}

// NewCluster describes nodes. levels has the attribute of each level of the topology.
func NewCluster(nodes []*nomad.Node, levels []string) *Cluster {
	c := &Cluster{
		Nodes: nodes, Index: make(map[string]int, len(nodes)),
		matcher: matcher{patterns: map[string]*regexp.Regexp{}}, memo: map[key]any{},
	}
	for i, node := range nodes {
		c.Index[node.ID] = i
		described := sched.Node{ID: node.ID, Name: node.Name, Pool: node.NodePool, Capacity: node.Capacity, CoreCPU: node.CoreCPU}
		for _, level := range levels {
			domain, _ := Resolve(level, node)
			described.Domains = append(described.Domains, domain)
		}
		for _, gpu := range node.GPUs {
			described.GPUs = append(described.GPUs, sched.GPU{
				UUID: gpu.UUID, Model: gpu.Model, Unusable: gpu.Trouble != "", Links: links(node, &gpu),
			})
		}
		c.Sched = append(c.Sched, described)
	}
	return c
}

// links returns how close a GPU is to each of its node's, or nil if it doesn't say.
func links(node *nomad.Node, gpu *nomad.GPU) []int {
	text := gpu.Text(names.AttrLinks)
	if text == "" {
		return nil
	}
	closeness := map[string]int{}
	for _, item := range items(text) {
		index, score, _ := strings.Cut(item, ":")
		closeness[index], _ = strconv.Atoi(score)
	}
	scores := make([]int, len(node.GPUs))
	for i, other := range node.GPUs {
		scores[i] = closeness[strconv.Itoa(other.Index)]
	}
	return scores
}

// remember returns what compute returned for an equal question, and calls it if there was none.
func remember[T any](c *Cluster, compute func() T, question ...any) T {
	return recall(c, keyOf(question...), compute)
}

// key stands for a question in any Cluster. Equal ones share their text.
type key = unique.Handle[string]

func keyOf(question ...any) key {
	text, _ := json.Marshal(question) // Questions are parts of a job, which came as JSON.
	return unique.Make(string(text))
}

func recall[T any](c *Cluster, k key, compute func() T) T {
	const mostAnswers = 4096
	answer, ok := c.memo[k].(T)
	if !ok {
		if len(c.memo) >= mostAnswers {
			clear(c.memo)
		}
		answer = compute()
		c.memo[k] = answer
	}
	return answer
}
