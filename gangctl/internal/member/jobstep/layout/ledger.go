package layout

import (
	"slices"

	"caravan/gangctl/internal/slurmjob"
)

// Part is what a step has on one node.
type Part struct {
	Node int
	// Tasks has the numbers of the tasks, and GPUs the positions of the GPUs, both in ascending order.
	Tasks, GPUs             []int
	CPUs, MemoryMiB, Shards int
}

// Placement has a step's parts, by the rank of their nodes.
type Placement struct {
	Parts []Part
	// Overlaps says that the step holds nothing of them.
	Overlaps bool
}

// Tasks returns the number of the step's tasks.
func (p Placement) Tasks() (count int) {
	for _, part := range p.Parts {
		count += len(part.Tasks)
	}
	return count
}

// Ledger records what the running steps of one job hold.
type Ledger struct {
	nodes []slurmjob.Node
	rooms []room
}

// room is what is free on a node. Its Tasks are unused.
type room struct {
	slurmjob.Node
	gpus  []int
	steps int
}

// NewLedger returns the ledger of a job without steps.
func NewLedger(nodes []slurmjob.Node) *Ledger {
	l := &Ledger{nodes: nodes, rooms: make([]room, len(nodes))}
	for i, node := range nodes {
		l.rooms[i].Node = node
		for gpu := range node.GPUs {
			l.rooms[i].gpus = append(l.rooms[i].gpus, gpu)
		}
	}
	return l
}

// Check returns why a step could not run even if it were the job's only one, or nil.
func Check(nodes []slurmjob.Node, r Request) error {
	empty := NewLedger(nodes)
	if _, found := empty.place(&r); found {
		return nil
	}
	// Each try asks for less, so the first that succeeds shows what was too much.
	r.CapMemory = true
	if _, found := empty.place(&r); found {
		return ErrMemory
	}
	r.NoGPUs, r.GPUs, r.Shards = true, 0, 0
	if _, found := empty.place(&r); found {
		return ErrGPUs
	}
	overcommits := r.Overcommit
	r.Overcommit, r.Tasks, r.TasksPerNode, r.Distribution = true, 0, 1, Distribution{}
	switch _, found := empty.place(&r); {
	case !found:
		return ErrNodes
	case overcommits:
		return ErrTasks
	}
	return ErrCPUs
}

// Book places a step, if there is room for it now.
func (l *Ledger) Book(r Request) (Placement, bool) {
	if r.Overlap {
		p, found := NewLedger(l.nodes).place(&r)
		p.Overlaps = true
		return p, found
	}
	p, found := l.place(&r)
	for _, part := range p.Parts {
		room := &l.rooms[part.Node]
		room.gpus = slices.DeleteFunc(room.gpus, func(gpu int) bool { return slices.Contains(part.GPUs, gpu) })
		room.take(part, 1)
	}
	return p, found
}

// Free gives back what Book has returned.
func (l *Ledger) Free(p Placement) {
	if p.Overlaps {
		return
	}
	for _, part := range p.Parts {
		room := &l.rooms[part.Node]
		room.gpus = append(room.gpus, part.GPUs...)
		slices.Sort(room.gpus)
		room.take(part, -1)
	}
}

func (r *room) take(part Part, sign int) {
	r.CPUs -= sign * part.CPUs
	r.MemoryMiB -= sign * part.MemoryMiB
	r.Shards -= sign * part.Shards
	r.GPUs = len(r.gpus)
	r.steps += sign
}
