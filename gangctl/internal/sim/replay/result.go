package replay

import (
	"math"
	"slices"

	"caravan/gangctl/internal/sim/trace"
)

// State is how far a job came.
type State int

// The states. A job is Unfinished only where Options.Until cut the run short, or where weekly reservations never
// leave it enough time.
const (
	NeverStarted State = iota
	Unfinished
	Finished
	TimedOut
	StoppedIdle
	// Expelled is a job that was stopped for an advance reservation.
	Expelled
)

// Outcome is what became of one job. Times are in seconds.
type Outcome struct {
	State State
	// Start is the first start.
	Submitted, Start, End float64
	// Wait is the total time in the queue, over all its starts.
	Wait                       float64
	GPUSeconds                 float64
	Preemptions                int
	IdleWarnings, IdleRequeues int
	// Vacated counts its requeues for advance reservations.
	Vacated int
	// Turns counts those that were ended before the job was. RestartGPUSeconds is the part of
	// GPUSeconds in which it was starting again.
	Moves, Turns      int
	RestartGPUSeconds float64
}

// Result is the summary of a run. Waits and completion times are those of the jobs that ended.
type Result struct {
	Policy string  `json:"policy"`
	Nodes  int     `json:"nodes"`
	GPUs   int     `json:"gpus"`
	Load   float64 `json:"offered_load"`

	Jobs         int `json:"jobs"`
	Waited       int `json:"jobs_waited"`
	NeverStarted int `json:"jobs_never_started"`
	TimedOut     int `json:"jobs_timed_out"`
	Preemptions  int `json:"preemptions"`
	Moves        int `json:"moves"`
	Turns        int `json:"turns_ended"`
	IdleWarnings int `json:"idle_warnings"`
	IdleRequeues int `json:"idle_requeues"`
	StoppedIdle  int `json:"jobs_stopped_idle"`
	Vacated      int `json:"requeues_for_reservations"`
	Expelled     int `json:"jobs_stopped_for_reservations"`
	Unfinished   int `json:"jobs_unfinished"`
	// RestartCost is the part of the jobs' GPU time in which they were starting again.
	RestartCost float64 `json:"restart_cost_percent"`

	MeanWait float64 `json:"mean_wait_seconds"`
	P99Wait  float64 `json:"p99_wait_seconds"`
	// A completion time runs from a job's arrival to its end.
	MeanCompletion float64 `json:"mean_completion_seconds"`
	P99Completion  float64 `json:"p99_completion_seconds"`
	// Makespan runs from the first arrival to the last end. The two means below are over that time.
	Makespan      float64 `json:"makespan_seconds"`
	Fragmentation float64 `json:"mean_fragmentation_percent"`
	Utilisation   float64 `json:"utilisation_percent"`

	// Outcomes is in the order of Options.Jobs.
	Outcomes []Outcome `json:"-"`
	Samples  []Sample  `json:"-"`
}

func summarise(options Options, outcomes []Outcome, m *meter) Result {
	mean := Means(m.samples, 1)[0]
	r := Result{
		Policy: options.Config.Policy, Nodes: len(options.Nodes), GPUs: int(gpus(trace.Capacity(options.Nodes))),
		Load: math.Round(OfferedLoad(options.Nodes, options.Jobs)*1e6) / 1e6, Jobs: len(outcomes),
		Makespan: m.samples[len(m.samples)-1].Time - m.samples[0].Time, Fragmentation: mean.Fragmentation, Utilisation: mean.Allocation,
		Outcomes: outcomes, Samples: m.samples,
	}
	var waits, completions []float64
	var held, restarting float64
	for i, o := range outcomes {
		r.Preemptions, r.Moves, r.Turns = r.Preemptions+o.Preemptions, r.Moves+o.Moves, r.Turns+o.Turns
		held, restarting = held+o.GPUSeconds, restarting+o.RestartGPUSeconds
		r.IdleWarnings, r.IdleRequeues = r.IdleWarnings+o.IdleWarnings, r.IdleRequeues+o.IdleRequeues
		r.Vacated += o.Vacated
		if o.Wait > 0 {
			r.Waited++
		}
		switch o.State {
		case NeverStarted:
			r.NeverStarted++
		case Unfinished:
			r.Unfinished++
		case Expelled:
			r.Expelled++
		case TimedOut:
			r.TimedOut++
		case StoppedIdle:
			r.StoppedIdle++
		}
		if o.State != NeverStarted && o.State != Unfinished {
			waits, completions = append(waits, o.Wait), append(completions, o.End-options.Jobs[i].Arrival)
		}
	}
	if held > 0 {
		r.RestartCost = 100 * restarting / held
	}
	r.MeanWait, r.P99Wait = MeanAndP99(waits)
	r.MeanCompletion, r.P99Completion = MeanAndP99(completions)
	return r
}

// MeanAndP99 returns zeros for no values. The percentile is by nearest rank.
func MeanAndP99(values []float64) (mean, p99 float64) {
	if len(values) == 0 {
		return 0, 0
	}
	for _, v := range values {
		mean += v
	}
	return mean / float64(len(values)), slices.Sorted(slices.Values(values))[(99*len(values)+99)/100-1]
}
