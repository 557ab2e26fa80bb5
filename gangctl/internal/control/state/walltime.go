package state

import "time"

// KeptWalltime is what an attempt keeps of its queue's walltimes.
type KeptWalltime struct {
	// Admitted is false for a job that has yet to get its walltime from the config.
	Admitted bool
	// Length is 0 if the queue gave it none.
	Length time.Duration
}
