package history

import (
	"cmp"
	"math"
	"time"
)

// These functions return what is to be stored when an entry meets a stored one, by the rules at Batch and Member.

func mergeRun(stored, given Run) Run {
	newer, older := given, stored
	if stored.Revision > given.Revision {
		newer, older = stored, given
	}
	if newer.User == "" {
		newer.User, newer.Unverified = older.User, older.Unverified
	}
	if len(newer.Command) == 0 {
		newer.Command = older.Command
	}
	newer.Submitted, newer.Started = earliest(newer.Submitted, older.Submitted), earliest(newer.Started, older.Started)
	fill(&newer.Name, older.Name)
	fill(&newer.Type, older.Type)
	fill(&newer.ParentJob, older.ParentJob)
	fill(&newer.ParentRun, older.ParentRun)
	fill(&newer.ArrayIndex, older.ArrayIndex)
	fill(&newer.Queue, older.Queue)
	fill(&newer.Priority, older.Priority)
	fill(&newer.NotifyUser, older.NotifyUser)
	fill(&newer.NotifyOn, older.NotifyOn)
	fill(&newer.Size, older.Size)
	fill(&newer.Slurm, older.Slurm)
	fill(&newer.GPUMilli, older.GPUMilli)
	fill(&newer.WalltimeSeconds, older.WalltimeSeconds)
	return newer
}

func fill[T comparable](field *T, value T) { *field = cmp.Or(*field, value) }

// earliest takes the zero time for unknown.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func mergeAttempt(stored, given Attempt) Attempt {
	newer, older := given, stored
	if stored.Revision > given.Revision {
		newer, older = stored, given
	}
	fill(&newer.ParentJob, older.ParentJob)
	fill(&newer.User, older.User)
	fill(&newer.Queue, older.Queue)
	return newer
}

func mergeMember(stored, given Member) Member {
	newer, older := given, stored
	if stored.Revision > given.Revision {
		newer, older = stored, given
	}
	newer.Node, newer.GPUs = cmp.Or(stored.Node, given.Node), stored.GPUs
	if len(stored.GPUs) == 0 {
		newer.GPUs = given.GPUs
	}
	newer.Cause = cmp.Or(stored.Cause, given.Cause)
	newer.MergeBooked(older)
	if older.Seen.After(newer.Seen) {
		newer.Seen = older.Seen
	}
	if newer.Rank < 0 {
		newer.Rank = older.Rank
	}
	fill(&newer.Utilisation, older.Utilisation)
	return newer
}

// MergeBooked takes the Booked of another entry about the member if that is the better one. One that isn't
// provisional is, and otherwise the earlier. A provisional one without length is no start: the member had none by then.
func (m *Member) MergeBooked(other Member) {
	switch {
	case other.Booked.IsZero(), other.Provisional && other.Booked.Equal(other.Released):
	case m.Booked.IsZero() || m.Provisional && !other.Provisional:
		m.Booked, m.Provisional = other.Booked, other.Provisional
	case m.Provisional == other.Provisional:
		m.Booked = earliest(m.Booked, other.Booked)
	}
	if !m.Released.IsZero() && m.Released.Before(m.Booked) {
		m.Released = m.Booked
	}
}

func validUtilisation(u *float64) *float64 {
	if u == nil || math.IsNaN(*u) {
		return nil
	}
	return new(min(max(*u, 0), 1))
}
