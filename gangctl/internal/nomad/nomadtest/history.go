package nomadtest

import (
	"slices"
	"time"
)

// Program is what a command does if nothing stops it, and how it reacts to a signal or a stop.
type Program struct {
	// It exits with ExitCode after Length.
	Length   time.Duration
	ExitCode int
	// Saves is how long it takes after a signal to write a checkpoint and exit with 0. If Saves is 0,
	// it ignores signals.
	Saves time.Duration
	// Told to stop, it exits with StopCode after Lingers, or is killed at its task's kill_timeout.
	Lingers  time.Duration
	StopCode int
}

// Ending is why a command has ended.
type Ending string

// The endings.
const (
	// Exited is a command that came to its own end.
	Exited Ending = "exited"
	// Saved is one that wrote a checkpoint and exited after a signal.
	Saved Ending = "saved"
	// Stopped is one that Nomad stopped with its allocation, and Restarted one that it stopped to
	// start it again there.
	Stopped   Ending = "stopped"
	Restarted Ending = "restarted"
	// Died is one whose node crashed.
	Died Ending = "died"
)

// Command is one run of a member's command. A time is zero until the thing has happened.
type Command struct {
	Started time.Time
	// Signalled is when the first signal reached it, and Told when it was told to stop.
	Signalled, Told time.Time
	Ended           time.Time
	Ending          Ending
	ExitCode        int
}

// Share is a part of a GPU.
type Share struct {
	GPU   string
	Milli int
}

// Member is what has really become of an allocation. A time is zero until the thing has happened.
type Member struct {
	Alloc, Job, Group, Node string
	// Number is its index among the Count members that its group had when it was placed.
	Number, Count int
	// Token is that of the attempt, or "" for a job without the hold.
	Token string
	// Env is the task's, as the job has it.
	Env    map[string]string
	Shares []Share
	// Inherits is the start of the ID of the allocation whose disk it gets, from Nomad or our driver.
	Inherits string
	// Blocked says that Nomad had at first found no room for it, or for another member.
	Blocked bool

	// Ready is when its artifacts and templates had arrived. For a task that has none, that is when
	// it was Placed.
	Placed, Ready time.Time
	Commands      []Command
	// Cleared is when the driver got the signal to run a command that it was keeping back.
	Cleared time.Time
	// SignalledEarly says that its task got a signal while the command was still kept back.
	SignalledEarly bool
	// Refused is why the gate or the driver wouldn't start the command.
	Refused string

	// Dismissed is when the servers decided that it should stop, and OutOfTouch when they first
	// marked it as lost or unknown.
	Dismissed, OutOfTouch time.Time
	// Released is when it stopped holding its GPUs, and Reported when the servers heard how it ended.
	Released, Reported time.Time
	// Deleted is when a purge or a collection took it from the servers.
	Deleted time.Time
}

// History returns every allocation with a command that was ever placed, in that order.
func (n *Nomad) History() []Member {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	members := make([]Member, len(n.everPlaced))
	for i, a := range n.everPlaced {
		members[i] = a.history
		members[i].Commands = slices.Clone(a.history.Commands)
	}
	return members
}

// recordNow sets a time in the history to now, unless it is already set.
func recordNow(at *time.Time) {
	if at.IsZero() {
		*at = time.Now()
	}
}
