package loop

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
	"caravan/internal/suggest"
)

// description is a jobspec read against the cluster and the config. It holds while those stay.
type description struct {
	spec    *jobspec.Spec
	cluster *fit.Cluster
	update  record.Overrides

	// gang lacks all that depends on the job's life.
	gang    sched.Gang
	demand  *fit.Demand
	problem error
	// warnings starts with differences, which depend on the jobspec alone.
	warnings, differences []string
	// forecast keeps waitingWarnings, once somebody has asked.
	forecast *[]string
}

// describe returns nil for a job that isn't held.
func (c *Controller) describe(g *gang) *description {
	if !g.held() {
		return nil
	}
	var update record.Overrides
	if r := cmp.Or(c.parent(g), g).Record; r != nil {
		update = r.Overrides
	}
	if d := g.description; d == nil || d.spec != g.Spec() || d.cluster != c.cluster || d.update != update {
		g.description = c.describeSpec(g, update)
	}
	return g.description
}

func (c *Controller) describeSpec(g *gang, update record.Overrides) *description {
	job, spec := g.Job, g.Spec()
	d := &description{spec: spec, cluster: c.cluster, update: update, problem: spec.Problem}
	o := &spec.Options
	d.gang = o.Scheduling
	d.gang.ID, d.gang.Namespace, d.gang.Queue = job.String(), job.Namespace, *cmp.Or(update.Queue, &o.Queue)
	d.gang.Priority = *cmp.Or(update.Priority, spec.Source.Priority, &job.Priority)
	d.gang.Walltime, d.gang.WarnBefore = cmp.Or(update.Walltime, &o.Walltime).Seconds(), o.WarnBefore.Seconds()
	if spec.Problem != nil {
		return d
	}
	d.gang.Endless = spec.Service()
	var earlier *fit.Demand
	if g.description != nil && g.description.spec == spec {
		earlier, d.differences = g.description.demand, g.description.differences
	} else {
		d.differences = spec.Differences()
	}
	d.warnings = slices.Clip(d.differences)
	d.demand = c.cluster.Demand(spec, earlier)
	d.gang.Groups, d.gang.DistinctOptional = d.demand.Groups, d.demand.DistinctOptional
	d.gang.Sticky = slices.ContainsFunc(spec.Groups, func(group jobspec.Group) bool { return group.KeepsDisk() })
	if c.offline {
		return d
	}
	d.gang.Queue, d.problem = c.checkConfig(job.Namespace, spec, d.gang.Queue, d.gang.Priority)
	c.setThroughput(d)
	if o.CheckpointGrace > c.config.MaxGrace {
		d.warnings = append(d.warnings, fmt.Sprintf("gang_checkpoint asks for %s, and gets %s, the max_grace of this cluster",
			o.CheckpointGrace, c.config.MaxGrace))
	}
	return d
}

// checkConfig returns a valid jobspec's queue, and all that the config has against the jobspec.
func (c *Controller) checkConfig(namespace string, spec *jobspec.Spec, queue string, priority int) (string, error) {
	queue, err := c.queueFor(namespace, queue, priority)
	problems := []error{err}
	if jobType, table := spec.Options.JobType, c.config.Throughputs; jobType != "" && len(table) == 0 {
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
				problems = append(problems, c.config.Sched.CheckLevel(level))
			}
		}
	}
	if err := errors.Join(problems...); err != nil {
		return queue, errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return queue, nil
}

// refused returns what the config has against a job that differs from the one that runs.
func (c *Controller) refused(job *jobspec.Job, r *record.Record) error {
	if c.offline || r == nil || job == nil || job.Spec == nil || job.Spec.Fingerprint == r.Fingerprint {
		return nil
	}
	_, err := c.checkConfig(job.Namespace, job.Spec, job.Spec.Options.Queue, job.Priority)
	return err
}

// setThroughput gives each of the cluster's models the speed of the longest name that is in it.
func (c *Controller) setThroughput(d *description) {
	speeds := d.spec.Options.Throughput
	if jobType := d.spec.Options.JobType; jobType != "" {
		speeds = c.config.Throughputs[jobType]
	}
	if speeds == nil {
		return
	}
	d.gang.Throughput = map[string]float64{}
	models := c.cluster.Models()
	for _, name := range slices.SortedFunc(maps.Keys(speeds), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }) {
		found := false
		for _, model := range models {
			if strings.Contains(words(model), words(name)) {
				d.gang.Throughput[model], found = speeds[name], true
			}
		}
		if found {
			continue
		}
		// It stays in, so that a job with no known model waits instead of taking any.
		d.gang.Throughput[name] = speeds[name]
		if d.spec.Options.JobType == "" && len(models) > 0 {
			d.warnings = append(d.warnings, fmt.Sprintf("gang_throughput names the model %q, which no GPU is; the nearest is %q",
				name, suggest.Nearest(name, models)))
		}
	}
}

// words lets "a100" be found in "NVIDIA A100-SXM4-40GB", and "A10" not.
func words(name string) string {
	parts := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return " " + strings.Join(parts, " ") + " "
}
