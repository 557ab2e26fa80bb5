package rounds

import (
	"math"
	"slices"

	"caravan/gangctl/internal/sim/rounds/engine"
)

// metrics describe a run, or the mean of several. Completion times count from a job's arrival
// and are those of the measured jobs; the rest cover the whole run.
type metrics struct {
	Jobs             float64 `json:"jobs"`
	MeasuredJobs     float64 `json:"measured_jobs"`
	ScaledJobs       float64 `json:"scaled_jobs"`
	MeanCompletion   float64 `json:"mean_completion_seconds"`
	MedianCompletion float64 `json:"median_completion_seconds"`
	P99Completion    float64 `json:"p99_completion_seconds"`
	Makespan         float64 `json:"makespan_seconds"`
	Utilisation      float64 `json:"utilisation_percent"`
	Spread           float64 `json:"spread_percent"`
	Restarts         float64 `json:"restarts"`
}

func (m *metrics) fields() []*float64 {
	return []*float64{
		&m.Jobs, &m.MeasuredJobs, &m.ScaledJobs, &m.MeanCompletion, &m.MedianCompletion,
		&m.P99Completion, &m.Makespan, &m.Utilisation, &m.Spread, &m.Restarts,
	}
}

func measure(cfg engine.Config, jobs []engine.Job, result engine.Result) metrics {
	first, last, total := math.Inf(1), 0.0, 0.0
	var times []float64
	for row, job := range jobs {
		first = min(first, job.Arrival)
		if cfg.MeasureFrom <= row && row < cfg.MeasureTo {
			took := result.Completions[row] - job.Arrival
			times, total, last = append(times, took), total+took, max(last, result.Completions[row])
		}
	}
	slices.Sort(times)
	gpus, n := 0, len(times)
	for _, m := range cfg.Models {
		gpus += m.GPUs
	}
	return metrics{
		Jobs:             float64(len(jobs)),
		MeasuredJobs:     float64(n),
		MeanCompletion:   total / float64(n),
		MedianCompletion: (times[(n-1)/2] + times[n/2]) / 2,
		P99Completion:    times[(99*n+99)/100-1],
		Makespan:         last - first,
		Utilisation:      percent(result.GPUSeconds, float64(gpus)*(result.End-first)),
		Spread:           percent(result.SpreadGPUSeconds, result.GPUSeconds),
		Restarts:         float64(result.Restarts),
	}
}

func percent(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return 100 * part / whole
}

// summary is a setting's mean over its seeds.
type summary struct {
	setting
	Seeds int `json:"seeds"`
	metrics
	// Deviation is the sample standard deviation of the seeds' mean completion times.
	Deviation float64 `json:"mean_completion_stddev_seconds"`
	// Gain is the blind mean completion time over this one, where both were run.
	Gain float64 `json:"gain_over_blind,omitempty"`
}

func summarise(runs []*simulation) summary {
	s := summary{setting: runs[0].setting, Seeds: len(runs)}
	n := float64(len(runs))
	for f, mean := range s.fields() {
		for _, r := range runs {
			*mean += *r.fields()[f]
		}
		*mean /= n
	}
	for _, r := range runs {
		d := r.MeanCompletion - s.MeanCompletion
		s.Deviation += d * d / max(1, n-1)
	}
	s.Deviation = math.Sqrt(s.Deviation)
	return s
}
