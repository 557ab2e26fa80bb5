package rounds

import (
	"cmp"
	"fmt"

	"caravan/gangctl/internal/sim/files"
	"caravan/gangctl/internal/sim/rounds/engine"
	"caravan/gangctl/internal/sim/rounds/gavel"
)

// input is what all runs of a sweep share, and only read.
type input struct {
	*options
	table  *gavel.Table
	models []engine.Model
	// traced is nil when jobs are generated, from workload.
	traced   []gavel.Job
	workload gavel.Workload
}

func load(o *options) (in *input, err error) {
	in = &input{options: o}
	if in.table, err = readFile(o.throughputs, gavel.ReadTable); err != nil {
		return nil, err
	}
	if in.models, err = parseCluster(in.table, o.cluster, o.perServer); err != nil {
		return nil, err
	}
	if o.trace != "" {
		in.traced, err = readFile(o.trace, gavel.ReadTrace)
		return in, err
	}
	in.workload = gavel.Workload{Jobs: cmp.Or(o.jobs, min(10*o.measureTo, gavel.MaxJobs), 1000), MultiGPU: o.multiGPU}
	if in.workload.Reference, err = in.table.Model(cmp.Or(o.reference, "v100")); err != nil {
		if o.reference != "" {
			return nil, fmt.Errorf("-reference: %w", err)
		}
		in.workload.Reference = in.models[0].Name
	}
	return in, nil
}

func readFile[T any](path string, read func([]byte) (T, error)) (value T, err error) {
	data, err := files.Read(path)
	if err != nil {
		return value, err
	}
	if value, err = read(data); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// jobsOf returns a run's jobs, and how many of them have a scaled throughput.
func (in *input) jobsOf(r *simulation) (jobs []engine.Job, scaled int, err error) {
	rows := in.traced
	if rows == nil {
		w := in.workload
		w.Rate, w.Seed = r.Rate, r.Seed
		if rows, err = gavel.Generate(in.table, w); err != nil {
			return nil, 0, err
		}
	}
	for i, row := range rows {
		job, wasScaled, err := in.resolve(row)
		switch {
		case err != nil && in.traced != nil:
			return nil, 0, fmt.Errorf("%s: line %d: %w", in.trace, row.Line, err)
		case err != nil:
			return nil, 0, fmt.Errorf("generated job %d: %w", i, err)
		case wasScaled:
			scaled++
		}
		job.Arrival /= cmp.Or(r.Load, 1)
		jobs = append(jobs, job)
	}
	return jobs, scaled, nil
}

// resolve looks up a job's speeds, and refuses a job that could never complete.
func (in *input) resolve(row gavel.Job) (job engine.Job, scaled bool, err error) {
	if err := in.table.CheckJobType(row.Type); err != nil {
		return job, false, err
	}
	n := len(in.models)
	job = engine.Job{
		Arrival: row.Arrival, Steps: row.Steps, GPUs: row.GPUs, Weight: row.Weight,
		Speed: make([]float64, n), SpreadSpeed: make([]float64, n),
	}
	largest, fastest := 0, 0.0
	for j, m := range in.models {
		s := in.table.Speed(row.Type, row.GPUs, m.Name)
		// A job that can't run across servers is kept off a model that has several servers.
		if s.Together == 0 || s.Spread == 0 && row.GPUs > 1 && m.GPUs > m.PerServer {
			continue
		}
		largest = max(largest, m.GPUs)
		if row.GPUs <= m.GPUs {
			job.Speed[j], job.SpreadSpeed[j] = s.Together, cmp.Or(s.Spread, s.Together)
			scaled, fastest = scaled || s.Scaled, max(fastest, s.Together)
		}
	}
	switch {
	case largest == 0:
		err = fmt.Errorf("%q on %d GPUs has no throughput on any model of the cluster", row.Type, row.GPUs)
	case fastest == 0:
		err = fmt.Errorf("%q needs %d GPUs of one model, and the cluster has at most %d of a model that it runs on", row.Type, row.GPUs, largest)
	case row.Steps/fastest/in.round > engine.MaxRounds:
		err = fmt.Errorf("%g steps of %q take more than the limit of %d rounds", row.Steps, row.Type, engine.MaxRounds)
	}
	return job, scaled, err
}
