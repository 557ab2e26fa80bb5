package engine

// MaxRounds ends a run that would go on for too long.
const MaxRounds = 20_000_000

// Model is the GPUs of one kind. The last server holds what is left over.
type Model struct {
	Name      string
	GPUs      int
	PerServer int
}

// Job is a job to simulate. Times are in seconds.
type Job struct {
	Arrival float64
	Steps   float64
	GPUs    int
	Weight  float64
	// Speed is in steps a second, for each model. It is 0 where the job can't run or doesn't fit.
	Speed []float64
	// SpreadSpeed applies when the job's GPUs lie on several servers. It is positive where Speed is.
	SpreadSpeed []float64
}

// Config is what a run depends on, apart from its jobs.
type Config struct {
	Models []Model
	// Allocation is one of Allocations. With Blind, that policy knows only where a job can run, and not how fast.
	Allocation string
	Blind      bool
	// Placement names a policy of package placement.
	Placement string
	Round     float64
	// RestartCost is the time that a job loses when it resumes, or moves to other GPUs.
	RestartCost float64
	// The run ends when the jobs with an index of at least MeasureFrom and below MeasureTo have completed.
	MeasureFrom, MeasureTo int
	Seed                   uint64
}

// Result is the outcome of a run.
type Result struct {
	// Completions has a time for each job, and NaN for one that had not completed at End.
	Completions []float64
	End         float64
	// GPUSeconds is the time for which GPUs were held, and SpreadGPUSeconds the part held by jobs on several servers.
	GPUSeconds, SpreadGPUSeconds float64
	Rounds, Restarts             int
}
