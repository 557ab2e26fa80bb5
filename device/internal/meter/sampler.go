package meter

import (
	"maps"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/internal/gpu"
)

// rememberProcessesFor is how long a sample can still be given to the task of a process that has ended.
const rememberProcessesFor = time.Minute

// Source is the part of gpu.Library that a Sampler reads.
type Source interface {
	Activity(uuid string, after uint64) (gpu.Activity, error)
}

// Sampler feeds a meter with NVML's samples of one GPU. Each GPU has its own, so that one that hangs holds up no other.
type Sampler struct {
	Meter  *Meter
	Source Source
	UUID   string
	// TaskOf is host.Proc.Task.
	TaskOf func(pid int, uuid string) string
	Log    hclog.Logger

	latest uint64
	known  map[int]sighting
	// unexplained says that at the last sample the GPU was busy, and no process was.
	unexplained bool
	failing     bool
}

type sighting struct {
	task string
	at   time.Time
}

// Sample reads the GPU once. now is asked afterwards, since the call may hang.
func (s *Sampler) Sample(now func() time.Time) {
	activity, err := s.Source.Activity(s.UUID, s.latest)
	s.latest = max(s.latest, activity.Latest)
	if err != nil && !s.failing {
		s.Log.Warn("the use of a GPU by its tasks is unknown", "gpu", s.UUID, "error", err)
	}
	s.failing = err != nil
	if s.failing {
		s.Meter.interrupt(s.UUID)
		return
	}
	at := now()
	s.Meter.add(s.UUID, at, s.attribute(activity, at))
}

// attribute gives each process's use to its task. What remains is that of programs outside Nomad, of the server of
// MPS, which works for all its clients, and of processes that can't be looked into.
func (s *Sampler) attribute(activity gpu.Activity, now time.Time) sample {
	if s.known == nil {
		s.known = map[int]sighting{}
	}
	maps.DeleteFunc(s.known, func(_ int, seen sighting) bool { return now.Sub(seen.at) > rememberProcessesFor })
	use, anyBusy := sample{tasks: map[string]float64{}}, false
	for pid, percent := range activity.Percent {
		anyBusy = anyBusy || percent > 0
		if task := s.TaskOf(pid, s.UUID); task != "" {
			s.known[pid] = sighting{task, now}
		}
		if seen, ok := s.known[pid]; ok {
			use.tasks[seen.task] += percent
		} else {
			use.unattributed += percent
		}
	}
	// NVML's answer for an idle GPU is also the one for processes that it doesn't show us. The figure of the whole GPU
	// tells them apart. It is taken at another moment, so it must differ twice in a row.
	unexplained := !anyBusy && activity.WholePercent != nil && *activity.WholePercent > 0
	if unexplained && s.unexplained {
		use.unattributed = *activity.WholePercent
	}
	s.unexplained = unexplained
	return use
}
