package report

import "caravan/gangctl/internal/slurmjob"

// RouteSlurmSignal is POSTed a SlurmSignal, with a namespace and a job's ID, by whoever may cancel that job.
const RouteSlurmSignal = "/v1/slurm/signal"

// SlurmSignal asks for a signal to the processes of a running job of Slurm's commands.
type SlurmSignal struct {
	slurmjob.SignalRequest
	// Indexes narrows an array to some tasks. It is a list such as 1,4-7.
	Indexes string `json:"indexes,omitempty"`
}

// SlurmSignalled counts the jobs, or the tasks of an array, that have been sent a signal.
type SlurmSignalled struct {
	Jobs int `json:"jobs"`
}
