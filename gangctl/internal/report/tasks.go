package report

import "time"

// The paths about single tasks of an array. Each takes a namespace and the array's id, and answers with ArrayTasks.
const (
	RouteTasks = "/v1/job/tasks"
	// These are POSTed to, with indexes such as "4,17-19" as the body. Indexes that the array lacks are passed over, unless it lacks all.
	RouteCancelTasks  = "/v1/job/tasks/cancel"
	RoutePauseTasks   = "/v1/job/tasks/pause"
	RouteResumeTasks  = "/v1/job/tasks/resume"
	RouteRequeueTasks = "/v1/job/tasks/requeue"
)

// ArrayTasks is every task of an array. Each index is either in Tasks or in one of the lists, which have the form
// "4,17-19", and are "" if they are empty.
type ArrayTasks struct {
	// Tasks has those that a derived job runs, waits for or has ended with, by their indexes.
	Tasks []ArrayTask `json:"tasks"`
	// Waiting and Paused have the tasks that aren't jobs yet.
	Waiting string `json:"waiting,omitempty"`
	Paused  string `json:"paused,omitempty"`
	// These have the ended tasks of which only the history knows more.
	Succeeded string `json:"succeeded,omitempty"`
	Failed    string `json:"failed,omitempty"`
	Cancelled string `json:"cancelled,omitempty"`
	// ExitCodes has the known ones of those in Failed, by their indexes.
	ExitCodes map[int]int `json:"exit_codes,omitempty"`
	// MaxParallel is the most tasks that may run at once, or 0. AtMaxParallel says that so many run or are in line.
	MaxParallel   int  `json:"max_parallel,omitempty"`
	AtMaxParallel bool `json:"at_max_parallel,omitempty"`
}

// ArrayTask is one task of an array. Its fields are as in Job.
type ArrayTask struct {
	Index int `json:"index"`
	// Rank is the place of its index among the array's, from 0.
	Rank          int       `json:"rank"`
	State         State     `json:"state"`
	Paused        bool      `json:"paused,omitempty"`
	Stopping      bool      `json:"stopping,omitempty"`
	Reason        string    `json:"reason,omitempty"`
	ExitCode      int       `json:"exit_code,omitempty"`
	WaitCause     WaitCause `json:"wait_cause,omitempty"`
	Signal        int       `json:"signal,omitempty"`
	EndCause      EndCause  `json:"end_cause,omitempty"`
	Attempt       int       `json:"attempt"`
	Restarts      int       `json:"restarts"`
	Position      int       `json:"position,omitempty"`
	ExpectedStart time.Time `json:"expected_start,omitzero"`
	// Submitted is that of the array.
	Submitted time.Time `json:"submitted"`
	Started   time.Time `json:"started,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
	// Node and AllocID are set once it has been placed.
	Node    string `json:"node,omitempty"`
	AllocID string `json:"alloc_id,omitempty"`
	// Job is the ID of the derived job. One that reuses its member may have begun with another task.
	Job string `json:"job"`
}
