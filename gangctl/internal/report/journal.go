package report

import "time"

// JournalHealth says what the leader has yet to pass on to the history and to the job webhook.
type JournalHealth struct {
	// Backlog counts the entries that wait.
	Backlog int `json:"backlog"`
	// Problem says why they wait, or that some were dropped.
	Problem  string          `json:"problem,omitempty"`
	Outboxes []JournalOutbox `json:"outboxes,omitempty"`
}

// JournalOutbox is the backlog of one receiver.
type JournalOutbox struct {
	// Name is "history", "webhook", or "output" for the failed members whose output is still to be read.
	Name    string `json:"name"`
	Backlog int    `json:"backlog"`
	// Fill is how much of its room in Nomad's variables is taken, from 0 to 1.
	Fill float64 `json:"fill"`
	// Dropped counts the entries that found no room, since this controller came to lead.
	Dropped int `json:"dropped"`
	// Failing says that entries can't be sent, stored or read.
	Failing bool `json:"failing"`
}

// JobEventVersion is that of JobEvent.
const JobEventVersion = 1

// JobEventType is what has happened to a job.
type JobEventType string

// The types of events. A run has exactly one of the last three.
const (
	// JobStarted is sent for each attempt whose commands run.
	JobStarted   JobEventType = "job.started"
	JobPreempted JobEventType = "job.preempted"
	// JobIdle is the warning that an attempt doesn't use its GPUs.
	JobIdle JobEventType = "job.idle"
	// JobMoved is an attempt that is stopped for a move, or at the end of its turn in rounds.
	JobMoved JobEventType = "job.moved"
	// JobRequeued is an attempt that has ended for another cause, such as a failure with restarts left.
	JobRequeued  JobEventType = "job.requeued"
	JobSucceeded JobEventType = "job.succeeded"
	JobFailed    JobEventType = "job.failed"
	JobCancelled JobEventType = "job.cancelled"
)

// JobEvent is the body of a request to the job webhook.
type JobEvent struct {
	Version int `json:"version"`
	// ID is the same each time that the event is sent.
	ID   string       `json:"id"`
	Type JobEventType `json:"type"`
	Time time.Time    `json:"time"`

	// Run is the ID of the run in the history.
	Run       string `json:"run"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Name      string `json:"name,omitempty"`
	// Parent is set for a derived job, and ArrayIndex for one that is a member of an array.
	Parent     string `json:"parent,omitempty"`
	ArrayIndex *int   `json:"array_index,omitempty"`
	User       string `json:"user"`
	Unverified bool   `json:"unverified,omitempty"`
	Queue      string `json:"queue,omitempty"`

	Attempt       int      `json:"attempt,omitempty"`
	Cause         string   `json:"cause,omitempty"`
	Reason        string   `json:"reason,omitempty"`
	ExitCode      int      `json:"exit_code,omitempty"`
	FailedIndexes string   `json:"failed_indexes,omitempty"`
	Signal        int      `json:"signal,omitempty"`
	EndCause      EndCause `json:"end_cause,omitempty"`

	// NotifyUser and NotifyOn are the job's gang_notify_user and gang_notify_on.
	NotifyUser string `json:"notify_user,omitempty"`
	NotifyOn   string `json:"notify_on,omitempty"`
}
