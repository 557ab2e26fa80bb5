package snapshot

import (
	"fmt"
	"math"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// CheckWalltime refuses the walltime that a jobspec asks for, or with 0 its lack of one, if its queue doesn't allow that.
func CheckWalltime(config *sched.Config, queue string, requested time.Duration, service bool) error {
	walltimes := config.Walltimes(queue)
	switch err := walltimes.Check(walltimes.Of(requested.Seconds(), service)); {
	case err == nil:
		return nil
	case requested == 0:
		return fmt.Errorf("%w: a service gets no default, so give it a gang_walltime or another queue", err)
	default:
		return fmt.Errorf("%w: ask for less, or for another queue", err)
	}
}

// keptWalltime returns the walltime that a job's queue gave it at its admission. No reload or move to another
// queue changes that, or it could end running work at once. Where no queue has walltimes it needn't be known.
func keptWalltime(s *state.State, j *state.Job) state.KeptWalltime {
	r := j.Record
	if r == nil || j.Phase() == record.Queued || r.DerivedJobs != nil || r.Current.QueueWalltime == 0 && !s.HasWalltimes {
		return state.KeptWalltime{}
	}
	return state.KeptWalltime{Admitted: true, Length: r.Current.QueueWalltime}
}

// GrantFor returns the least grant that covers a gang's walltime.
func GrantFor(gang *sched.Gang) record.WalltimeGrant {
	return record.WalltimeGrant{Queue: gang.Queue, Walltime: walltimeOf(gang)}
}

func walltimeOf(gang *sched.Gang) time.Duration {
	// The longest Duration has no float64 of its own, and the nearest is above it.
	const longest = float64(math.MaxInt64 / time.Second)
	return time.Duration(min(gang.Walltime, longest) * float64(time.Second))
}

// setWalltime gives a description its queue's default, and returns why the queue doesn't allow the walltime.
// An attempt that has begun is always allowed.
func setWalltime(s *state.State, spec *jobspec.Spec, d *state.Description) error {
	walltimes := s.Config.Sched.Walltimes(d.Gang.Queue)
	if d.Overrides.Walltime == nil && spec.Options.Walltime == 0 && !d.Kept.Admitted {
		d.Gang.Walltime = walltimes.Of(0, spec.Service())
		d.QueueWalltime = time.Duration(d.Gang.Walltime * float64(time.Second))
		if d.QueueWalltime > 0 && spec.Options.WarnBefore >= d.QueueWalltime {
			d.Warnings = append(d.Warnings, fmt.Sprintf("gang_warn comes %s before the end of the queue's default walltime of %s, and so at the start",
				spec.Options.WarnBefore, d.QueueWalltime))
		}
	}
	switch {
	case d.Kept.Admitted || d.Overrides.Grant.Covers(d.Gang.Queue, walltimeOf(&d.Gang)):
		return nil
	case d.Overrides.Walltime != nil:
		return walltimes.Check(d.Gang.Walltime)
	}
	return CheckWalltime(&s.Config.Sched, d.Gang.Queue, spec.Options.Walltime, spec.Service())
}
