package query

import (
	"slices"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/state"
)

// Logs says where the output of an allocation is.
type Logs struct {
	// Tasks are those that have started, apart from the gate.
	Tasks []string
	// Reused says that several tasks of an array may have written them.
	Reused bool
}

// LogsOf returns nil if Nomad has no such allocation in the namespace. It takes a look at every job.
func LogsOf(s *state.State, namespace, allocID string) *Logs {
	for key, j := range s.Jobs {
		for _, alloc := range j.Allocs {
			if alloc.ID == allocID && key.Namespace == namespace {
				tasks := slices.DeleteFunc(life.OwnTasks(alloc), func(task string) bool { return alloc.Tasks[task].Started.IsZero() })
				return &Logs{Tasks: tasks, Reused: j.Description != nil && j.Description.Spec.Options.ReuseMembers}
			}
		}
	}
	return nil
}
