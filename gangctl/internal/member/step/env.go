package step

import (
	"slices"
	"strings"
)

// Variables that tell a step about itself.
const (
	EnvSeq  = "PARALLEL_SEQ"
	EnvSlot = "PARALLEL_JOBSLOT"
	// EnvDepth is 1 in a step, 2 in a step of a step, and so on.
	EnvDepth = "CARAVAN_STEP_DEPTH"
	// EnvHoldsGPUs and EnvHoldsCPUs are set in a step that booked them, and in all below it.
	EnvHoldsGPUs = "CARAVAN_STEP_HOLDS_GPUS"
	EnvHoldsCPUs = "CARAVAN_STEP_HOLDS_CPUS"
	// EnvLocal is set in a step of a run that keeps to one member, and in all below it.
	EnvLocal = "CARAVAN_STEP_LOCAL"
	// EnvCPUs is the number of cores that a member or a step may use.
	EnvCPUs = "CARAVAN_CPUS"
)

// Env is an environment, as KEY=value.
type Env []string

// Lookup returns the value of key, and whether it is set.
func (e Env) Lookup(key string) (string, bool) {
	for _, entry := range slices.Backward(e) {
		if name, value, _ := strings.Cut(entry, "="); name == key {
			return value, true
		}
	}
	return "", false
}

// Get returns the value of key, or "".
func (e Env) Get(key string) string {
	value, _ := e.Lookup(key)
	return value
}

// With returns a copy in which entries replace those with the same keys.
func (e Env) With(entries ...string) Env {
	replaced := make(map[string]bool, len(entries))
	for _, entry := range entries {
		key, _, _ := strings.Cut(entry, "=")
		replaced[key] = true
	}
	merged := make(Env, 0, len(e)+len(entries))
	for _, entry := range e {
		if key, _, _ := strings.Cut(entry, "="); !replaced[key] {
			merged = append(merged, entry)
		}
	}
	return append(merged, entries...)
}
