package jobspec

import (
	"strings"
	"time"

	"caravan/internal/gate"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// This file declares every gang_* option. docs/development.md says how to add one.

// Unlimited is the MaxRestarts of a gang that restarts for ever.
const Unlimited = -1

// Options are the values of the gang_* keys in a job's meta. docs/jobspec.md describes them.
type Options struct {
	// Scheduling has the options that go to the scheduler as they are. Its other fields are zero.
	Scheduling sched.Gang

	// NoHold asks the proxy to leave the job to Nomad.
	NoHold      bool
	Queue       string
	Independent bool
	// MaxParallel limits how many independent members run at once, unless it is 0.
	MaxParallel int
	// ReuseMembers lets a member of an array go on to further tasks.
	ReuseMembers bool
	// Indexes has the index of each member of an array, by rank, or is nil where that is the rank. ArraySize is the
	// count that the members are told, unless it is 0.
	Indexes   []int
	ArraySize int
	// SucceededBefore has the indexes that a rerun leaves out because they succeeded in an earlier run.
	SucceededBefore []int
	MaxRestarts     int
	NeverRerun      bool
	Walltime        time.Duration
	// WarnSignal, if set, is sent WarnBefore the walltime ends.
	WarnSignal string
	WarnBefore time.Duration
	// CheckpointSignal, if set, is sent CheckpointGrace before members are stopped for another job.
	CheckpointSignal string
	CheckpointGrace  time.Duration
	After            []After
	// AfterAnyOne makes one met dependency enough.
	AfterAnyOne bool
	// Begin is the time before which the job doesn't start, or zero.
	Begin time.Time
	// StartsPaused keeps each new run out of line until it is resumed.
	StartsPaused bool
	// NoRequeue ends the job where its commands would otherwise be stopped and run again.
	NoRequeue bool
	// NotifyUser and NotifyOn are only passed on to the job webhook.
	NotifyUser, NotifyOn string
	// AfterMembers has the arrays whose members those of this one wait for, index by index.
	AfterMembers []After
	// Singleton makes the job wait for the others of its name and its owner.
	Singleton bool
	// InOrder starts each group only when those before it have started.
	InOrder bool
	// Success is the group whose end ends the job, or "" for all.
	Success    string
	Framework  string
	Grow       bool
	Throughput map[string]float64
	JobType    string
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
	// Delay is the time from that job's start until a sched.AfterStart is met.
	Delay time.Duration
}

// taskOptions are the values of the gang_* keys in a task's meta. Those of a group are in its Group.
type taskOptions struct {
	gpuMemoryMiB int
}

// Option declares one gang_* key.
type Option struct {
	Key string
	// Flag, if set, is the flag of "gangctl submit" that writes the key into the job's meta. Help is its
	// text, in which backquotes name the value, as for the package flag.
	Flag, Help string

	// job, group and task read the value in the meta of such a block. They are nil where the key must not stand.
	job, group, task *optionValue
	// parentOnly keeps the key out of the jobs that are derived from this one.
	parentOnly bool
}

// declareOptions returns all options, set up to store what they read in o, g and t.
func declareOptions(o *Options, g *Group, t *taskOptions) []Option {
	return []Option{
		{Key: holdKey, job: either(&o.NoHold, "true", "false"), parentOnly: true},
		{Key: "gang_queue", job: name(&o.Queue), Flag: "queue", Help: "`queue` (default: the namespace's)"},
		{Key: "gang_mode", job: either(&o.Independent, "gang", "independent"), parentOnly: true},
		{
			Key: "gang_max_parallel", job: integer(&o.MaxParallel, 1), parentOnly: true,
			Flag: "max-parallel", Help: "most `members` of an array that run at once",
		},
		{
			Key: ReuseMembersKey, job: either(&o.ReuseMembers, "false", "true"),
			Flag: "reuse-members", Help: "let each member of an array run several tasks in turn, which starts short ones much faster",
		},
		{Key: ArrayKey, job: indexList(&o.Indexes), parentOnly: true},
		{Key: arraySizeKey, job: integer(&o.ArraySize, 1), parentOnly: true},
		{Key: succeededKey, job: indexList(&o.SucceededBefore), parentOnly: true},
		{Key: arrayOffsetKey, group: integer(&g.ArrayOffset, 0), parentOnly: true},
		{
			Key: "gang_max_restarts", job: integer(&o.MaxRestarts, 0),
			Flag: "retries", Help: "`restarts` after a failure, of the gang or of each member of an array (default 3)",
		},
		{Key: "gang_rerun", job: either(&o.NeverRerun, "always", "never"), parentOnly: true},
		{
			Key: "gang_walltime", job: duration(&o.Walltime),
			Flag: "walltime", Help: "longest `time` that an attempt may run, such as 90m, 2d or 02:00:00; it goes on across moves and turns",
		},
		{
			Key: "gang_warn", job: signalAndTime(&o.WarnSignal, &o.WarnBefore),
			Flag: "warn", Help: "`SIGNAL@TIME` to send before the walltime ends, such as SIGUSR1@5m",
		},
		{
			Key: "gang_checkpoint", job: signalAndTime(&o.CheckpointSignal, &o.CheckpointGrace),
			Flag: "checkpoint", Help: "`SIGNAL@TIME` to send before the job is preempted, and the time to save, such as SIGUSR1@2m",
		},
		{
			Key: "gang_after_success", job: jobList(&o.After, sched.AfterSuccess), parentOnly: true,
			Flag: "after-success", Help: "start once these `jobs` have succeeded: IDs or names, with commas between",
		},
		{
			Key: "gang_after_failure", job: jobList(&o.After, sched.AfterFailure), parentOnly: true,
			Flag: "after-failure", Help: "start once these `jobs` have failed",
		},
		{
			Key: "gang_after_any", job: jobList(&o.After, sched.AfterAny), parentOnly: true,
			Flag: "after-any", Help: "start once these `jobs` have ended",
		},
		{
			Key: "gang_after_unsuccessful", job: jobList(&o.After, sched.AfterNoSuccess), parentOnly: true,
			Flag: "after-unsuccessful", Help: "start once these `jobs` have failed or been cancelled",
		},
		{
			Key: "gang_after_start", job: startList(&o.After), parentOnly: true,
			Flag: "after-start", Help: "start once these `jobs` have started or been cancelled; JOB+10 waits 10 minutes more",
		},
		{
			Key: AfterModeKey, job: either(&o.AfterAnyOne, "all", "any"), parentOnly: true,
			Flag: "after-mode", Help: "`all|any`: with any, one met dependency is enough (default all)",
		},
		{
			Key: "gang_after_member", job: jobList(&o.AfterMembers, sched.AfterSuccess), parentOnly: true,
			Flag: "after-member", Help: "start each member of an array once the one with its index in these `jobs` has succeeded",
		},
		{
			Key: SingletonKey, job: either(&o.Singleton, "false", "true"), parentOnly: true,
			Flag: "singleton", Help: "start once your earlier jobs of the same name have ended",
		},
		{
			Key: BeginKey, job: moment(&o.Begin), parentOnly: true,
			Flag: "begin", Help: "don't start before a `time`, such as +2h, 22:00 or 2027-03-01T08:00",
		},
		{
			Key: PausedKey, job: either(&o.StartsPaused, "false", "true"), parentOnly: true,
			Flag: "paused", Help: "keep the job out of line until gangctl resume",
		},
		{
			Key: RequeueKey, job: either(&o.NoRequeue, "true", "false"),
			Flag: "requeue", Help: "=false fails the job where a preemption or a lost node would run its commands again",
		},
		{Key: "gang_notify_user", job: line(&o.NotifyUser), Flag: "notify-user", Help: "`address` to pass on to the job webhook"},
		{Key: "gang_notify_on", job: wordList(&o.NotifyOn), Flag: "notify-on", Help: "`events` to pass on with it, such as BEGIN,END,FAIL"},
		{
			Key: "gang_topology_required", job: name(&o.Scheduling.Topology.Required), group: name(&g.Topology.Required),
			Flag: "topology", Help: "keep all members within one domain of a `level`, such as rack",
		},
		{
			Key: "gang_topology_preferred", job: name(&o.Scheduling.Topology.Preferred), group: name(&g.Topology.Preferred),
			Flag: "topology-preferred", Help: "keep them within one domain of a `level` if they fit",
		},
		{Key: "gang_startup", job: either(&o.InOrder, "any_order", "in_order")},
		{Key: "gang_success", job: name(&o.Success)},
		{
			Key: "gang_framework", job: oneOf(&o.Framework, gate.Frameworks()...),
			Flag: "framework", Help: "set up the rendezvous of a `framework`: " + strings.Join(gate.Frameworks(), ", "),
		},
		{Key: "gang_grow", job: either(&o.Grow, "false", "true")},
		{Key: "gang_preemptible", job: either(&o.Scheduling.Protected, "true", "false")},
		{
			Key: MovableKey, job: mobility(&o.Scheduling.Mobility),
			Flag: "movable", Help: "let the job be stopped and started elsewhere, since it resumes from a checkpoint; =false forbids it (default: the queue's)",
		},
		{Key: "gang_exclusive", job: either(&o.Scheduling.Exclusive, "false", "true"), Flag: "exclusive", Help: "take whole nodes"},
		{Key: "gang_throughput", job: speeds(&o.Throughput)},
		{Key: "gang_job_type", job: name(&o.JobType)},
		{Key: "gang_mix_models", job: either(&o.Scheduling.MixModels, "false", "true")},
		{
			Key: "gang_distinct_gpus", job: oneOf(&o.DistinctGPUs, "true", "false"),
			Flag: "distinct-gpus", Help: "keep members on different GPUs, as NCCL needs; =false lets them share one (default: by the framework)",
		},
		{
			Key: "gang_rank_order", job: either(&o.RanksByTopology, "index", "topology"),
			Flag: "rank-order", Help: "order of a gang's ranks, `index|topology`: topology makes each node's and each rack's consecutive (default index)",
		},
		{
			Key: "gang_ipc", job: either(&o.SharedIPC, "private", "shared"),
			Flag: "ipc", Help: "`private|shared`: shared lets isolated members of one node use NVLink and shared memory (default private)",
		},
		{
			Key: "gang_gpu_ids", job: oneOf(&o.GPUIDs, names.GPUIDsUUIDs, names.GPUIDsOrdinals),
			Flag: "gpu-ids", Help: "how CUDA_VISIBLE_DEVICES names GPUs, `uuids|ordinals` (default: the node's)",
		},
		{Key: "gang_min", group: integer(&g.Min, 1)},
		{Key: "gang_ranked", group: onByDefault(&g.Ranked)},
		{Key: "gang_gpu_memory", task: mebibytes(&t.gpuMemoryMiB)},
	}
}
