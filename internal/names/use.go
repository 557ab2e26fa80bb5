package names

import (
	"crypto/sha256"
	"fmt"
)

// Device stats that say who has used a GPU. The times are in seconds, and only grow while StatSeries stays the
// same, so the difference of two readings covers all the time between them. A GPU that isn't being measured has
// none of them.
const (
	// StatSeries is a string that changes whenever the times start again from 0.
	StatSeries   = "Use series"
	StatMeasured = "Use measured for"
	// StatUnattributed is the time for which the GPU worked for no task that could be named.
	StatUnattributed = "Busy for others"
	// StatBusyPrefix and a TaskKey name the time for which it worked for a task. A task without this stat hasn't
	// used the GPU lately, unless the GPU has StatOnlyListed.
	StatBusyPrefix = "Busy for task "
	// StatOnlyListed is true where nothing is known of a task that has no stat.
	StatOnlyListed = "Use is simulated"
)

// TaskKey stands for a task in the stats. Whoever may read a node sees those, so it hides the task's name.
func TaskKey(allocID, task string) string {
	return fmt.Sprintf("%.8s/%.6x", allocID, sha256.Sum256([]byte(allocID+"/"+task)))
}

// EnvSimulatedUse is the variable in which a process says what percent of each of its simulated GPUs it uses.
const EnvSimulatedUse = "CARAVAN_SIMULATED_GPU_USE"
