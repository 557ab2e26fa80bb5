package query

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/state"
)

// Logs says where the output of an allocation is.
type Logs struct {
	// Tasks are those that have started, apart from the gate.
	Tasks []string
	// Reused says that several tasks of an array may have written them.
	Reused bool
	// NodeProblem says how the node is, if that keeps it from answering.
	NodeProblem string
}

// LogsOf returns nil if Nomad has no such allocation in the namespace. It takes a look at every job.
func LogsOf(s *state.State, namespace, allocID string) *Logs {
	for key, j := range s.Jobs {
		for _, alloc := range j.Allocs {
			if alloc.ID == allocID && key.Namespace == namespace {
				tasks := slices.DeleteFunc(life.OwnTasks(alloc), func(task string) bool { return alloc.Tasks[task].Started.IsZero() })
				logs := &Logs{Tasks: tasks, Reused: j.Description != nil && j.Description.Spec.Options.ReuseMembers}
				if node := s.Nodes[alloc.NodeID]; node != nil && node.Status != api.NodeStatusReady {
					logs.NodeProblem = node.Name + " is " + node.Status
				}
				return logs
			}
		}
	}
	return nil
}
