package record

import "time"

// A release that doesn't know these types only forgets the warning and the count, so they need no version of their own.

// IdleWarning is the last warning that an attempt doesn't use its GPUs.
type IdleWarning struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
	// Action is the sched.IdleAction that it threatens.
	Action string `json:"action"`
}

// IdleRequeues counts the attempts of a run that were stopped with the cause Idle. The job's place in line is that of
// one submitted at Last.
type IdleRequeues struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}
