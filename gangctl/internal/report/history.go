package report

import (
	"encoding/json"
	"net/http"
	"time"
)

// The paths of the history.
const (
	// RouteHistory takes a namespace and a HistoryQuery, and gives a RunPage of runs without their attempts.
	RouteHistory = "/v1/history"
	// RouteHistoryJob gives one Run with its attempts. It takes a namespace, and either run, or id for the newest
	// run of that job, or name for that of the newest job with the name, which user can limit to one owner's. With the
	// run of an array, index chooses the run of one member.
	RouteHistoryJob = "/v1/history/job"
	// RouteHistoryOutput gives []Output for a namespace and a run, with that of the run's derived jobs, or only that of one alloc.
	RouteHistoryOutput = "/v1/history/output"
	// RouteHistoryJobspec takes what RouteHistoryJob takes, and gives that run's jobspec, with the hold, in Nomad's JSON.
	RouteHistoryJobspec = "/v1/history/jobspec"
	// RouteHistoryBill takes a namespace and a HistoryQuery, and gives a Bill.
	RouteHistoryBill = "/v1/history/bill"
	// RouteHistoryBillCSV gives the same bill whole, as "gangctl usage -csv" prints it.
	RouteHistoryBillCSV = "/v1/history/bill.csv"
	// RouteHistoryWorkload is RouteHistory with each run's Bookings and Jobspec.
	RouteHistoryWorkload = "/v1/history/workload"
)

// StatusNoHistory is the status with which those routes say that the history is off, or that its database fails.
// It is not 503, which says that no controller leads.
const StatusNoHistory = http.StatusFailedDependency

// HistoryIsOff is how the text of that status begins where there is no database to fail.
const HistoryIsOff = "the leading controller keeps no history"

// MaxOutputs is the most members whose output RouteHistoryOutput gives. They are those that ended last.
const MaxOutputs = 1000

// RunPage is a part of a list of runs, newest submission first.
type RunPage struct {
	Runs []Run `json:"runs"`
	// Warnings say what the list may lack. Only its first page has them.
	Warnings []string `json:"warnings,omitempty"`
	// Next, if set, is the After with which the list goes on.
	Next string `json:"next,omitempty"`
}

// Run is a job from its submission to its end, as the history has it.
type Run struct {
	Job
	// Command is that of the first main task, with its arguments.
	Command []string `json:"command,omitempty"`
	// GPUHours is that of all attempts, and of all derived jobs.
	GPUHours
	// FailedIndexes has the indexes of an array's members that failed, as in "4,17-19".
	FailedIndexes string `json:"failed_indexes,omitempty"`
	// CancelledIndexes has those that were cancelled by their indexes. One that was no job yet has no run of its own.
	CancelledIndexes string `json:"cancelled_indexes,omitempty"`
	// MemberIndexes has, by their states, the indexes of an array's members that have runs of their own. Lists leave it out.
	MemberIndexes map[State]string `json:"member_indexes,omitempty"`
	// Bookings has every member of every attempt, also of derived jobs, oldest attempt first.
	Bookings []Booking `json:"bookings,omitempty"`
	// DerivedLeftOut counts the derived jobs whose members are in neither Bookings nor Members, as there were too many.
	DerivedLeftOut int `json:"derived_left_out,omitempty"`
	// Jobspec is set only by RouteHistoryWorkload.
	Jobspec json.RawMessage `json:"jobspec,omitempty"`
}

// Booking is what one member held in one attempt.
type Booking struct {
	Job string `json:"job"`
	// Attempt is 0, and Started zero, for a start that was rolled back. Cause is why the attempt ended, or why
	// the member left it before that. Rank is -1 for one that never got a rank.
	Attempt int       `json:"attempt"`
	Started time.Time `json:"started,omitzero"`
	Cause   string    `json:"cause,omitempty"`
	Queue   string    `json:"queue"`
	Group   string    `json:"group"`
	Rank    int       `json:"rank"`
	AllocID string    `json:"alloc_id"`
	Node    string    `json:"node"`
	// It held the GPUs between From and Until, which is zero while it still does.
	GPUs  []BookedGPU `json:"gpus"`
	From  time.Time   `json:"from"`
	Until time.Time   `json:"until,omitzero"`
	// Status is as in a Member.
	Status   string `json:"status,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
	GPUHours
}

// BookedGPU is a Share with the GPU's model.
type BookedGPU struct {
	UUID  string `json:"uuid"`
	Model string `json:"model"`
	Milli int    `json:"milli"`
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

// The kinds of database.
const (
	SQLite     = "sqlite"
	Postgres   = "postgres"
	NoDatabase = "none"
)

// HistoryHealth says how the history stands on one controller.
type HistoryHealth struct {
	// Database is SQLite, Postgres or NoDatabase.
	Database string `json:"database"`
	// Problem says why it can't be used just now. It is empty where the operator has turned the history off.
	Problem string `json:"problem,omitempty"`
}
