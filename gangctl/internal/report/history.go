package report

import "time"

// The paths of the history.
const (
	// RouteHistory lists runs, newest first, as []Run without their attempts.
	RouteHistory = "/v1/history"
	// RouteHistoryJob gives one Run with its attempts. It takes a namespace, and either run, or id for the newest
	// run of that job, or name for that of the newest job with the name, which user can limit to one owner's.
	RouteHistoryJob = "/v1/history/job"
	// RouteHistoryOutput gives []Output for a namespace and a run, with that of the run's derived jobs.
	RouteHistoryOutput = "/v1/history/output"
)

// Run is a job from its submission to its end, as the history has it.
type Run struct {
	Run string `json:"run"`
	Job
	// Command is that of the first main task, with its arguments.
	Command []string `json:"command,omitempty"`
}

// Output is the end of what a failed member wrote.
type Output struct {
	Job     string    `json:"job"`
	Attempt int       `json:"attempt"`
	Rank    int       `json:"rank"`
	AllocID string    `json:"alloc_id"`
	Ended   time.Time `json:"ended,omitzero"`
	Stdout  []byte    `json:"stdout,omitempty"`
	Stderr  []byte    `json:"stderr,omitempty"`
}

// HistoryHealth says how the history stands on one controller.
type HistoryHealth struct {
	// Database is "sqlite", "postgres" or "none".
	Database string `json:"database"`
	// Problem says why it can't be written just now.
	Problem string `json:"problem,omitempty"`
}
