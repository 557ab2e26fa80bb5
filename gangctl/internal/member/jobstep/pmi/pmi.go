// Package pmi serves versions 1 and 2 of MPI's process management interface, by which the processes of MPICH and its
// relatives find each other: a shared table of keys, and a barrier. It does no I/O.
package pmi

import (
	"errors"
	"fmt"
	"strings"
)

// maxRequest is far above what the limits that the server announces allow.
const maxRequest = 1 << 16

// Answer is bytes for one task.
type Answer struct {
	Task int
	Data []byte
}

// Server serves the tasks of one step.
type Server struct {
	name  string
	tasks []client
	table map[string]string
	// atBarrier has the answers that go out when all tasks have reached it.
	atBarrier []Answer
	// nodeTable is shared by the tasks of each node, and nodeWaiters wait for its keys.
	nodeTable   map[nodeKey]string
	nodeWaiters map[nodeKey][]func(value string)
	answers     []Answer
}

type client struct {
	node     int
	version2 bool
	unread   []byte
}

type nodeKey struct {
	node int
	key  string
}

// NewServer returns the server of a step with a name. nodes has the node of each task, counted from 0.
func NewServer(name string, nodes []int) *Server {
	s := &Server{
		name: name, tasks: make([]client, len(nodes)), table: map[string]string{"PMI_process_mapping": mapping(nodes)},
		nodeTable: map[nodeKey]string{}, nodeWaiters: map[nodeKey][]func(string){},
	}
	for task, node := range nodes {
		s.tasks[task].node = node
	}
	return s
}

// mapping tells which tasks share a node. Each block is a first node, a number of nodes, and the tasks on each.
func mapping(nodes []int) string {
	type block struct{ first, nodes, tasks int }
	var blocks []block
	for len(nodes) > 0 {
		run := 1
		for run < len(nodes) && nodes[run] == nodes[0] {
			run++
		}
		if last := len(blocks) - 1; last >= 0 && blocks[last].tasks == run && blocks[last].first+blocks[last].nodes == nodes[0] {
			blocks[last].nodes++
		} else {
			blocks = append(blocks, block{nodes[0], 1, run})
		}
		nodes = nodes[run:]
	}
	var text strings.Builder
	for _, b := range blocks {
		fmt.Fprintf(&text, ",(%d,%d,%d)", b.first, b.nodes, b.tasks)
	}
	if text.Len() > maxValue-len("(vector)") {
		return "" // The tasks then compare their hosts' names.
	}
	return "(vector" + text.String() + ")"
}

var errAbort = errors.New("it has aborted the MPI program")

// Receive takes bytes that a task has sent, and returns the answers that are now due, to it or to others. After an
// error the tasks can't go on.
func (s *Server) Receive(task int, data []byte) (answers []Answer, err error) {
	c := &s.tasks[task]
	c.unread, s.answers = append(c.unread, data...), nil
	for whole := true; whole && err == nil; {
		if c.version2 {
			whole, err = s.serve2(task)
		} else {
			whole, err = s.serve1(task)
		}
	}
	if len(c.unread) > maxRequest {
		c.unread, err = nil, fmt.Errorf("it has written over %d bytes to PMI_FD that are no request", maxRequest)
	}
	return s.answers, err
}

func (s *Server) enterBarrier(answer Answer) {
	if s.atBarrier = append(s.atBarrier, answer); len(s.atBarrier) == len(s.tasks) {
		s.answers, s.atBarrier = append(s.answers, s.atBarrier...), nil
	}
}

func unsupported(command string) error {
	return fmt.Errorf("its MPI library asks for %.40q, which srun doesn't serve: start the program with mpirun", command)
}
