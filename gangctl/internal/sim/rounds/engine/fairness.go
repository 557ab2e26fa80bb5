package engine

import "caravan/internal/rounds"

// fairness gives each job its max-min fair share of time on each model.
type fairness struct {
	modelPicker
	chooser rounds.Chooser
	// jobs has the turns of each active job.
	jobs []*rounds.Job
}

func (f *fairness) allocate(active []*activeJob) {
	f.jobs = f.jobs[:0]
	for _, t := range active {
		if t.turns == nil {
			t.turns = f.newTurns(t)
		}
		f.jobs = append(f.jobs, t.turns)
	}
	rounds.Allocate(f.jobs, f.allFree(), f.blind)
}

func (f *fairness) newTurns(t *activeJob) *rounds.Job {
	j := &rounds.Job{Size: t.GPUs, Weight: t.Weight, Speed: make([]float64, len(f.models)), Credit: make([]float64, len(f.models))}
	for model := range j.Speed {
		j.Speed[model] = f.expectedSpeed(t, model)
		if f.blind && j.Speed[model] > 0 {
			j.Speed[model] = 1
		}
	}
	return j
}

func (f *fairness) choose(active []*activeJob) {
	free, waiting := f.chooser.Choose(f.jobs, f.allFree())
	for _, t := range active {
		t.model = t.turns.Model
	}
	for _, i := range waiting {
		f.assign(active[i], free)
	}
}
