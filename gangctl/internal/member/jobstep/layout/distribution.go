package layout

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Way is how a step's tasks are numbered over its nodes.
type Way string

// The ways. The zero value is like Block.
const (
	Block     Way = "block"
	Cyclic    Way = "cyclic"
	Plane     Way = "plane"
	Arbitrary Way = "arbitrary"
)

// Distribution is the value of --distribution.
type Distribution struct {
	Way       Way
	PlaneSize int
	// Pack fills each node before the next gets more than one task.
	Pack bool
}

// ParseDistribution reads --distribution. What follows a colon is about sockets and cores, to which no task is bound.
func ParseDistribution(text string) (d Distribution, err error) {
	err = errors.New("write block, cyclic, plane=SIZE or arbitrary")
	for item := range strings.SplitSeq(strings.ToLower(text), ",") {
		levels := strings.Split(item, ":")
		way, size, _ := strings.Cut(levels[0], "=")
		if slices.ContainsFunc(levels[1:], func(level string) bool { return !slices.Contains([]string{"*", "block", "cyclic", "fcyclic"}, level) }) {
			return d, err
		}
		switch Way(way) {
		case "", "*", "nopack":
		case "pack":
			d.Pack = true
		case Block, Cyclic, Arbitrary:
			d.Way = Way(way)
		case Plane:
			d.Way = Plane
			if d.PlaneSize, _ = strconv.Atoi(size); d.PlaneSize < 1 { // What is no number is 0.
				return d, err
			}
		default:
			return d, err
		}
	}
	return d, nil
}

// distribute returns the numbers of the tasks on each of some nodes, or nil if they don't fit.
func (r *Request) distribute(nodes []candidate) [][]int {
	tasks, next := make([][]int, len(nodes)), 0
	number := func(node int) {
		tasks[node] = append(tasks[node], next)
		next++
	}
	if r.Distribution.Way == Arbitrary {
		for _, node := range r.Include {
			number(slices.IndexFunc(nodes, func(c candidate) bool { return c.node == node }))
		}
		return tasks
	}
	total := cmp.Or(r.Tasks, r.TasksPerNode*len(nodes))
	counts, most := make([]int, len(nodes)), make([]int, len(nodes))
	for i, c := range nodes {
		counts[i], most[i] = 1, c.mostTasks
	}
	turn := 1
	if r.Distribution.Pack {
		turn = total
	}
	if total < len(nodes) || !deal(total-len(nodes), turn, counts, most, func(int) {}) {
		return nil
	}
	switch r.Distribution.Way {
	case Cyclic:
		turn = 1
	case Plane:
		turn = r.Distribution.PlaneSize
	default:
		turn = total
	}
	deal(total, turn, make([]int, len(nodes)), counts, number)
	return tasks
}
