package jobspec

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/gate"
	"caravan/internal/names"
	"caravan/internal/sched"
	"caravan/internal/suggest"
)

const optionPrefix = "gang_"

// Unlimited is the MaxRestarts of a gang that restarts for ever.
const Unlimited = -1

const defaultBatchRestarts = 3

// Options are the gang_* keys of a job's meta. docs/jobspec.md describes them.
type Options struct {
	Queue       string
	Independent bool
	// MaxParallel limits how many independent members run at once, unless it is 0.
	MaxParallel int
	MaxRestarts int
	NeverRerun  bool
	Walltime    time.Duration
	WarnSignal  string
	WarnBefore  time.Duration
	// CheckpointSignal, if set, is sent CheckpointGrace before members are stopped for another job.
	CheckpointSignal string
	CheckpointGrace  time.Duration
	After            []After
	Topology         sched.Topology
	InOrder          bool
	// Success is the group whose end ends the job, or "" for all.
	Success    string
	Framework  string
	Grow       bool
	Protected  bool
	Exclusive  bool
	Throughput map[string]float64
	JobType    string
	MixModels  bool
	// DistinctGPUs is "true", "false", or "" to leave it to the framework.
	DistinctGPUs string
	// RanksByTopology makes each node's and each domain's ranks consecutive.
	RanksByTopology bool
	SharedIPC       bool
	// GPUIDs is names.GPUIDsUUIDs, names.GPUIDsOrdinals, or "" for the node's default.
	GPUIDs string
}

// After is a dependency on a job of the same namespace.
type After struct {
	Job string
	On  sched.Condition
}

// setters read the keys of one level of a jobspec.
type setters map[string]func(value string) error

func (o *Options) setters() setters {
	return setters{
		"gang_queue":              text(&o.Queue),
		"gang_mode":               either(&o.Independent, "gang", "independent"),
		"gang_max_parallel":       integer(&o.MaxParallel, 1),
		"gang_max_restarts":       integer(&o.MaxRestarts, 0),
		"gang_rerun":              either(&o.NeverRerun, "always", "never"),
		"gang_walltime":           duration(&o.Walltime),
		"gang_warn":               warning(&o.WarnSignal, &o.WarnBefore),
		"gang_checkpoint":         warning(&o.CheckpointSignal, &o.CheckpointGrace),
		"gang_after_success":      jobList(&o.After, sched.AfterSuccess),
		"gang_after_failure":      jobList(&o.After, sched.AfterFailure),
		"gang_after_any":          jobList(&o.After, sched.AfterAny),
		"gang_topology_required":  text(&o.Topology.Required),
		"gang_topology_preferred": text(&o.Topology.Preferred),
		"gang_startup":            either(&o.InOrder, "any_order", "in_order"),
		"gang_success":            text(&o.Success),
		"gang_framework":          oneOf(&o.Framework, gate.Frameworks()),
		"gang_grow":               either(&o.Grow, "false", "true"),
		"gang_preemptible":        either(&o.Protected, "true", "false"),
		"gang_exclusive":          either(&o.Exclusive, "false", "true"),
		"gang_throughput":         speeds(&o.Throughput),
		"gang_job_type":           text(&o.JobType),
		"gang_mix_models":         either(&o.MixModels, "false", "true"),
		"gang_distinct_gpus":      oneOf(&o.DistinctGPUs, []string{"true", "false"}),
		"gang_rank_order":         either(&o.RanksByTopology, "index", "topology"),
		"gang_ipc":                either(&o.SharedIPC, "private", "shared"),
		"gang_gpu_ids":            oneOf(&o.GPUIDs, []string{names.GPUIDsUUIDs, names.GPUIDsOrdinals}),
	}
}

func (g *Group) setters(unranked *bool) setters {
	return setters{
		"gang_ranked":             either(unranked, "true", "false"),
		"gang_min":                integer(&g.Min, 1),
		"gang_topology_required":  text(&g.Topology.Required),
		"gang_topology_preferred": text(&g.Topology.Preferred),
	}
}

func taskSetters(memoryMiB *int) setters { return setters{"gang_gpu_memory": mebibytes(memoryMiB)} }

func parseJobOptions(job *api.Job, found *problems) Options {
	o := Options{MaxRestarts: Unlimited}
	if valueOr(job.Type, "") == api.JobTypeBatch {
		o.MaxRestarts = defaultBatchRestarts
	}
	if slices.ContainsFunc(job.TaskGroups, func(group *api.TaskGroup) bool { return neverRetries(job, group) }) {
		o.MaxRestarts = 0
	}
	o.setters().apply(job.Meta, "the job", found)
	if o.Success == "all" {
		o.Success = ""
	}
	if o.Throughput != nil && o.JobType != "" {
		found.add("the job has both gang_throughput and gang_job_type: keep one")
	}
	if o.MaxParallel > 0 && !o.Independent {
		found.add(`gang_max_parallel needs gang_mode = "independent": a gang runs all its members at once`)
	}
	if o.Walltime > 0 && o.WarnBefore >= o.Walltime {
		found.add("gang_warn comes %s before the end of a walltime of %s: make it shorter", o.WarnBefore, o.Walltime)
	}
	return o
}

func parseGroupOptions(g *Group, found *problems) {
	var unranked bool
	g.setters(&unranked).apply(g.Source.Meta, fmt.Sprintf("group %q", g.Name), found)
	g.Ranked = !unranked
	if g.Min > g.Count {
		found.add("gang_min of group %q is %d, above its count of %d: lower it, or raise the count", g.Name, g.Min, g.Count)
	}
}

func parseTaskOptions(task *api.Task, where string, found *problems) (memoryMiB int) {
	taskSetters(&memoryMiB).apply(task.Meta, where, found)
	return memoryMiB
}

func (s setters) apply(meta map[string]string, where string, found *problems) {
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		if !strings.HasPrefix(key, optionPrefix) {
			continue
		}
		set, known := s[key]
		if !known {
			found.add("%s has %s", where, misplaced(key))
		} else if err := set(strings.TrimSpace(meta[key])); err != nil {
			found.add("%s of %s is %.80q: %v", key, where, meta[key], err)
		}
	}
}

// misplaced explains a key that isn't known where it stands.
func misplaced(key string) string {
	var known []string
	for _, level := range []struct {
		name string
		keys setters
	}{{"the job", new(Options).setters()}, {"a group", new(Group).setters(nil)}, {"a task", taskSetters(nil)}} {
		if level.keys[key] != nil {
			return fmt.Sprintf("%s, which belongs in the meta of %s: move it there", key, level.name)
		}
		known = slices.AppendSeq(known, maps.Keys(level.keys))
	}
	return fmt.Sprintf("the unknown key %.80q: did you mean %s?", key, suggest.Nearest(key, known))
}

// optionKeys returns the gang_* keys anywhere in a job, sorted.
func optionKeys(job *api.Job) []string {
	keys := slices.Collect(maps.Keys(job.Meta))
	for _, group := range job.TaskGroups {
		keys = slices.AppendSeq(keys, maps.Keys(group.Meta))
		for _, task := range group.Tasks {
			keys = slices.AppendSeq(keys, maps.Keys(task.Meta))
		}
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, optionPrefix) })
	slices.Sort(keys)
	return slices.Compact(keys)
}
