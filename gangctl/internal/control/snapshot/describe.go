package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
	"caravan/internal/suggest"
)

// Describe returns the description of a job that Nomad has, with the hold. It reuses j.Description
// while that is valid.
func Describe(s *state.State, j *state.Job) *state.Description {
	return describeUnder(s, j, cmp.Or(s.Parent(j), j).Record)
}

// describeUnder takes the overrides from a record, which may be nil.
func describeUnder(s *state.State, j *state.Job, r *record.Record) *state.Description {
	var overrides record.Overrides
	if r != nil {
		overrides = r.Overrides
	}
	if d := j.Description; d != nil && d.Spec == j.Spec() && d.Cluster == s.Cluster && d.Overrides == overrides &&
		d.UnixUser == UnixUserOf(s, j, j.Owner()) && d.Kept == keptWalltime(s, j) {
		return d
	}
	return DescribeWith(s, j, overrides)
}

// DescribeWith is Describe for the job as some overrides would make it.
func DescribeWith(s *state.State, j *state.Job, overrides record.Overrides) *state.Description {
	job, spec := j.Job, j.Spec()
	d := &state.Description{Spec: spec, Cluster: s.Cluster, Overrides: overrides, Problem: spec.Problem, Kept: keptWalltime(s, j)}
	o := &spec.Options
	d.Gang = o.Scheduling
	d.Gang.ID, d.Gang.Namespace, d.Gang.Queue = job.String(), job.Namespace, *cmp.Or(overrides.Queue, &o.Queue)
	d.Gang.Priority = *cmp.Or(overrides.Priority, spec.Source.Priority, &job.Priority)
	d.Gang.Walltime, d.Gang.WarnBefore = cmp.Or(overrides.Walltime, new(cmp.Or(o.Walltime, d.Kept.Length))).Seconds(), o.WarnBefore.Seconds()
	if spec.Problem != nil {
		return d
	}
	d.Gang.Endless = spec.Service()
	var earlier *fit.Demand
	if j.Description != nil && j.Description.Spec == spec {
		earlier, d.Differences = j.Description.Demand, j.Description.Differences
	} else {
		d.Differences = spec.Differences()
	}
	d.Warnings = slices.Clip(d.Differences)
	d.Demand = s.Cluster.Demand(spec, earlier)
	d.Gang.Groups, d.Gang.DistinctOptional = d.Demand.Groups, d.Demand.DistinctOptional
	d.Gang.Sticky = slices.ContainsFunc(spec.Groups, func(group jobspec.Group) bool { return group.KeepsDisk() })
	if spec.MoveObstacle() != "" {
		d.Gang.Mobility = sched.Unmovable
	}
	if s.Offline {
		return d
	}
	d.Gang.Queue, d.Problem = checkConfig(s, job.Namespace, spec, d.Gang.Queue, d.Gang.Priority)
	if d.Problem == nil {
		d.Problem = setWalltime(s, spec, d)
	}
	d.UnixUser = UnixUserOf(s, j, j.Owner())
	if d.Problem == nil && d.UnixUser.Problem != "" {
		d.Problem = errors.New(d.UnixUser.Problem)
	}
	setThroughput(s, d)
	if o.CheckpointGrace > s.Config.MaxGrace {
		d.Warnings = append(d.Warnings, fmt.Sprintf("gang_checkpoint asks for %s, and gets %s, the max_grace of this cluster",
			o.CheckpointGrace, s.Config.MaxGrace))
	}
	if d.Gang.Mobility == sched.Movable && !spec.Service() && o.CheckpointSignal == "" && s.Config.PreemptSignal == "" {
		d.Warnings = append(d.Warnings, "the job is movable and has no checkpoint signal, so a move stops it without time to save: "+
			"set gang_checkpoint (-checkpoint), unless it saves often by itself")
	}
	return d
}

// ConfigProblem returns what the config has against a job that differs from the one that its record is of.
func ConfigProblem(s *state.State, j *state.Job) error {
	job := j.Job
	if s.Offline || j.Record == nil || job == nil || job.Spec == nil || job.Spec.Fingerprint == j.Record.Fingerprint {
		return nil
	}
	return checkSubmission(s, job)
}

// Check returns what makes a held job invalid under a config, or nil. It needs nothing of the cluster.
func Check(cfg *config.Config, job *jobspec.Job) error {
	if job.Spec.Problem != nil {
		return job.Spec.Problem
	}
	return checkSubmission(&state.State{Config: cfg, QueueFor: cfg.Sched.QueueFor}, job)
}

// checkSubmission returns what the config has against a jobspec as it was submitted.
func checkSubmission(s *state.State, job *jobspec.Job) error {
	queue, err := checkConfig(s, job.Namespace, job.Spec, job.Spec.Options.Queue, job.Priority)
	if err != nil {
		return err
	}
	return CheckWalltime(&s.Config.Sched, queue, job.Spec.Options.Walltime, job.Spec.Service())
}

// checkConfig returns a valid jobspec's queue, and all that the config has against the jobspec.
func checkConfig(s *state.State, namespace string, spec *jobspec.Spec, queue string, priority int) (string, error) {
	queue, err := s.QueueFor(namespace, queue, priority)
	problems := []error{err}
	if jobType, table := spec.Options.JobType, s.Config.Throughputs; jobType != "" && len(table) == 0 {
		problems = append(problems, fmt.Errorf("gang_job_type is %q, and the controller's config has no throughput table", jobType))
	} else if jobType != "" && table[jobType] == nil {
		problems = append(problems, fmt.Errorf("gang_job_type is %q, which the controller's throughput table lacks; the nearest is %q",
			jobType, suggest.Nearest(jobType, slices.Collect(maps.Keys(table)))))
	}
	topologies := []sched.Topology{spec.Options.Scheduling.Topology}
	for _, group := range spec.Groups {
		topologies = append(topologies, group.Topology)
	}
	for _, topology := range topologies {
		for _, level := range []string{topology.Required, topology.Preferred} {
			if level != "" {
				problems = append(problems, s.Config.Sched.CheckLevel(level))
			}
		}
	}
	if err := errors.Join(problems...); err != nil {
		return queue, errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return queue, nil
}

// setThroughput gives each of the cluster's models the speed of the longest name that is in it.
func setThroughput(s *state.State, d *state.Description) {
	speeds := d.Spec.Options.Throughput
	if jobType := d.Spec.Options.JobType; jobType != "" {
		speeds = s.Config.Throughputs[jobType]
	}
	if speeds == nil {
		return
	}
	d.Gang.Throughput = map[string]float64{}
	models := s.Cluster.Models()
	for _, name := range slices.SortedFunc(maps.Keys(speeds), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }) {
		found := false
		for _, model := range models {
			if sched.NamesModel(name, model) {
				d.Gang.Throughput[model], found = speeds[name], true
			}
		}
		if found {
			continue
		}
		// It stays in, so that a job with no known model waits instead of taking any.
		d.Gang.Throughput[name] = speeds[name]
		if d.Spec.Options.JobType == "" && len(models) > 0 {
			d.Warnings = append(d.Warnings, fmt.Sprintf("gang_throughput names the model %q, which no GPU is; the nearest is %q",
				name, suggest.Nearest(name, models)))
		}
	}
}
