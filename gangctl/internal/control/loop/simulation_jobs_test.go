package loop_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/internal/names"
)

const (
	spareQueue      = "spare"
	checkpointGrace = 8 * time.Second
	minHealthyTime  = 2 * time.Second
	forever         = 24 * time.Hour
	// alwaysFailsCode is the exit code of a job that always fails.
	alwaysFailsCode = 127
	// The tasks' environment says which job and revision a command is of.
	envJob, envRevision = "SIMULATED_JOB", "SIMULATED_REVISION"
)

// obstacle is what stands between a job's placement and its commands.
type obstacle int

const (
	noObstacle obstacle = iota
	// lateTemplate arrives, sometimes only after the start timeout.
	lateTemplate
	// slowDownload always takes one member longer than the start timeout.
	slowDownload
	// missingTemplate never arrives for one member.
	missingTemplate
	// Nomad never places a job with a missingVolume, nor registers a forbiddenDriver's gate.
	missingVolume
	forbiddenDriver
)

type group struct {
	name string
	// min is 0 unless the group is elastic.
	count, min, milli int
}

// traits are what a job keeps through all its versions.
type traits struct {
	id                          string
	service, independent, plain bool
	grows, inOrder, checkpoints bool
	sticky, neverReplaced       bool
	ranksByTopology             bool
	// distinctGPUs is gang_distinct_gpus, and framework is gang_framework.
	distinctGPUs, framework string
	sharedIPC               bool
	// successGroup is the group that decides the job, or "" for all.
	successGroup string
	queue        string
	walltime     time.Duration
	maxRestarts  int
	// queueWalltime is its queue's default, if that applies to it.
	queueWalltime time.Duration
	// neverRetry gives up restarts by Nomad's own blocks, not by gang_max_restarts.
	neverRetry bool
	// rerunsNever says that the job may be submitted again at any time, as a tool would.
	rerunsNever bool
	obstacle    obstacle
	// after is the job that it depends on, and afterKey says how.
	after     *job
	afterKey  string
	singleton bool
	slurmTraits
	taskTraits

	// A command takes up to maxRunTime. In an elastic job with quickMembers, that many of the first members
	// finish at once, and the others take long.
	maxRunTime   time.Duration
	quickMembers int
	// alwaysFails and neverExits say what all of its commands do.
	alwaysFails, neverExits bool
}

// job is a user's job, and what the user has done with it.
type job struct {
	traits
	ownership
	moveTraits
	groups   []group
	priority int
	// revision counts the changes to what the commands do, and inPlaceChanges those that need no restart.
	revision, inPlaceChanges int
	actions                  []userAction
	requests                 []*request
}

// endless reports whether only its user can end the job.
func (j *job) endless() bool { return j.service || j.obstacle >= missingTemplate }

func (sim *simulation) newJob(number int) *job {
	d := sim.userDice
	j := &job{priority: api.JobDefaultPriority, groups: []group{{name: "a", count: 1 + d.intN(3), milli: oneOf(d, 300, 500, 1000, 1000)}}}
	j.id, j.maxRunTime, j.maxRestarts = fmt.Sprintf("job%02d", number), oneOf(d, 2*time.Second, 6*time.Second, 25*time.Second), 1000
	if sim.sometimes(oddIDs, 3) {
		j.id = fmt.Sprintf(oneOf(d, "llama3.1-%s", "/%s", "a//%s", "team/%s", "%s ü?"), j.id)
	}
	if sim.features[priorities] {
		j.priority = oneOf(d, 40, 50, 50, 60, 70)
	}
	if sim.sometimes(plainJobs, 7) {
		// It takes room behind the controller's back.
		j.plain, j.alwaysFails, j.groups[0].count = true, sim.sometimes(failingJobs, 3), 1
		return j
	}
	j.ranksByTopology = sim.features[topologyRanks] && number%3 != 0
	sim.pickShape(j)
	sim.pickOptions(j)
	sim.pickGPUOptions(j)
	sim.pickIndexes(j)
	sim.pickMobility(j)
	sim.pickDependencies(j)
	if !j.service {
		sim.pickEnding(j)
		sim.pickLimitOptions(j)
	}
	sim.pickSlurmOptions(j)
	sim.makeArrayOfTasks(j, number)
	return j
}

func (sim *simulation) pickShape(j *job) {
	d := sim.userDice
	switch {
	case sim.sometimes(elasticGroups, 3):
		j.groups[0] = group{name: "a", count: 4 + d.intN(3), min: oneOf(d, 1, 1, 2), milli: 1000}
		j.grows, j.service, j.priority = sim.sometimes(growth, 2), sim.sometimes(services, 6), min(j.priority, 40)
		j.maxRunTime, j.quickMembers = 40*time.Second, oneOf(d, 0, j.groups[0].min, j.groups[0].min, 2)
	case sim.sometimes(arrays, 4):
		j.independent, j.groups[0].count, j.maxRunTime = true, 2+d.intN(5), min(j.maxRunTime, 6*time.Second)
		return
	case sim.sometimes(replicas, 5):
		j.independent, j.service, j.groups[0].count = true, true, 2+d.intN(2)
		return
	case sim.sometimes(largeGangs, 3):
		j.groups[0].count, j.groups[0].milli, j.maxRunTime = 5+d.intN(2), 1000, min(j.maxRunTime, 6*time.Second)
	default:
		j.service = sim.sometimes(services, 3)
	}
	if d.oneIn(3) {
		j.groups = append(j.groups, group{name: "b", count: 1, milli: 1000})
		if sim.sometimes(oddIDs, 4) {
			j.groups[1].name = "b.1"
		}
		j.inOrder = sim.sometimes(startInOrder, 2)
		if sim.sometimes(successGroups, 2) && !j.service {
			j.successGroup = j.groups[d.intN(2)].name
		}
	}
}

func (sim *simulation) pickOptions(j *job) {
	d := sim.userDice
	j.checkpoints, j.sticky, j.neverReplaced = sim.sometimes(checkpoints, 2), sim.sometimes(stickyDisks, 3), sim.sometimes(noReplacement, 3)
	if sim.sometimes(queues, 3) {
		j.queue = spareQueue
	}
	switch {
	case sim.sometimes(templates, 4):
		j.obstacle = oneOf(d, lateTemplate, lateTemplate, missingTemplate)
	case sim.sometimes(downloads, 6):
		j.obstacle = slowDownload
	case sim.sometimes(refusedJobs, 7):
		j.obstacle, j.priority = oneOf(d, missingVolume, forbiddenDriver), 80
	}
	if len(sim.jobs) > 0 {
		after, key := oneOf(d, sim.jobs...), oneOf(d, "gang_after_success", "gang_after_success", "gang_after_failure", "gang_after_any")
		if sim.sometimes(dependencies, 3) && !after.endless() && !after.hasTasks {
			j.after, j.afterKey = after, key
		}
	}
}

func (sim *simulation) pickEnding(j *job) {
	d := sim.userDice
	j.rerunsNever = !d.oneIn(3)
	if sim.sometimes(failingJobs, 3) {
		j.alwaysFails, j.maxRestarts = d.oneIn(2), d.intN(3)
		j.neverRetry = j.maxRestarts == 0 && !d.oneIn(3)
	}
	if sim.sometimes(walltimes, 3) {
		j.walltime, j.neverExits = oneOf(d, 8*time.Second, 20*time.Second, time.Minute), d.oneIn(3)
	}
}

// spec is the jobspec as it now stands.
func (j *job) spec() *api.Job {
	spec := jobtest.Held(j.id)
	spec.Priority, spec.Meta = new(j.priority), j.meta()
	if j.service {
		spec.Type = new(api.JobTypeService)
	}
	if j.singleton {
		spec.Name = new(singletonName)
	}
	if j.plain {
		spec.Constraints, spec.Meta = nil, nil
	}
	for _, g := range j.groups {
		spec.TaskGroups = append(spec.TaskGroups, j.groupSpec(g))
	}
	j.addTaskOptions(spec)
	spec.Canonicalize()
	return spec
}

func (j *job) meta() map[string]string {
	meta := map[string]string{}
	set := func(wanted bool, key, value string) {
		if wanted {
			meta[key] = value
		}
	}
	set(!j.neverRetry, "gang_max_restarts", strconv.Itoa(j.maxRestarts))
	set(j.independent, "gang_mode", "independent")
	set(j.ranksByTopology, "gang_rank_order", "topology")
	set(j.indexes != nil, jobspec.ArrayKey, jobspec.FormatIndexes(j.indexes))
	set(j.grows, "gang_grow", "true")
	set(j.inOrder, "gang_startup", "in_order")
	set(j.successGroup != "", "gang_success", j.successGroup)
	set(j.queue != "", "gang_queue", j.queue)
	set(j.walltime > 0, "gang_walltime", j.walltime.String())
	set(j.checkpoints, "gang_checkpoint", "SIGUSR1@"+checkpointGrace.String())
	set(j.distinctGPUs != "", "gang_distinct_gpus", j.distinctGPUs)
	set(j.framework != "", "gang_framework", j.framework)
	set(j.movable != "", jobspec.MovableKey, j.movable)
	set(j.throughput != "", "gang_throughput", j.throughput)
	set(j.sharedIPC, "gang_ipc", "shared")
	set(j.singleton, jobspec.SingletonKey, "true")
	set(j.rerunsNever, "gang_rerun", "never")
	set(j.obstacle == forbiddenDriver, "forbidden", "true")
	if j.after != nil {
		meta[j.afterKey] = j.after.id
	}
	j.addSlurmOptions(meta)
	return meta
}

func (j *job) groupSpec(g group) *api.TaskGroup {
	task := jobtest.Task("t", uint64(g.milli))
	task.Env = map[string]string{envJob: j.id, envRevision: strconv.Itoa(j.revision)}
	task.KillTimeout = new(3*time.Second + time.Duration(j.inPlaceChanges)*time.Millisecond)
	spec := jobtest.Group(g.name, g.count, task)
	switch j.obstacle {
	case lateTemplate, missingTemplate:
		task.Templates = []*api.Template{{EmbeddedTmpl: new(`{{ with nomadVar "data" }}{{ .path }}{{ end }}`), DestPath: new("local/data")}}
	case slowDownload:
		task.Artifacts = []*api.TaskArtifact{{GetterSource: new("http://127.0.0.1/weights")}}
	case missingVolume:
		spec.Volumes = map[string]*api.VolumeRequest{"data": {Name: "data", Type: "csi", Source: "mistyped"}}
	}
	if g.min > 0 {
		spec.Meta = map[string]string{"gang_min": strconv.Itoa(g.min)}
	}
	if j.neverRetry {
		spec.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
		spec.RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
	}
	if j.sticky {
		spec.EphemeralDisk = &api.EphemeralDisk{Sticky: new(true)}
	}
	if j.neverReplaced {
		spec.Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour), Replace: new(false)}
	}
	if j.service {
		spec.Migrate = &api.MigrateStrategy{MaxParallel: new(1), MinHealthyTime: new(minHealthyTime)}
		spec.Update = &api.UpdateStrategy{MinHealthyTime: new(minHealthyTime)}
	}
	return spec
}

// refuseForbidden stands for a namespace that takes a user's job, and refuses what we add to it.
func refuseForbidden(job *api.Job) error {
	if job.Meta["forbidden"] != "" && slices.ContainsFunc(job.TaskGroups, func(g *api.TaskGroup) bool { return g.Meta["caravan_attempt"] != "" }) {
		return errors.New(`used task driver "` + names.Driver + `" is not allowed in namespace "default"`)
	}
	return nil
}

func (sim *simulation) traitsOf(m nomadtest.Member) *traits {
	sim.mutex.Lock()
	defer sim.mutex.Unlock()
	return &sim.jobs[slices.IndexFunc(sim.jobs, func(j *job) bool { return j.id == m.Env[envJob] })].traits
}

// program says what a command does. One that is stopped often exits with 0, as real ones do.
func (sim *simulation) program(m nomadtest.Member) nomadtest.Program {
	j, d := sim.traitsOf(m), sim.faults.about("program "+m.Alloc)
	p := nomadtest.Program{
		Length: d.upTo(j.maxRunTime), Saves: oneOf(d, 0, time.Second, 3*time.Second),
		Lingers: oneOf(d, 0, 0, time.Second, time.Minute), StopCode: oneOf(d, 0, 0, 130),
	}
	switch {
	case j.hasTasks:
		p.Length = forever
		go sim.runTasks(m)
	case j.alwaysFails:
		p.ExitCode = alwaysFailsCode
	case d.oneIn(25):
		p.ExitCode = 1
	case j.service, j.neverExits, j.successGroup != "" && j.successGroup != specGroup(m):
		p.Length = forever
	case m.Number < j.quickMembers && m.Group == "a":
		p.Length = d.upTo(3 * time.Second)
	case j.quickMembers > 0:
		p.Length = j.maxRunTime/2 + p.Length/2
	}
	return p
}

func (sim *simulation) preparation(m nomadtest.Member) time.Duration {
	j, d := sim.traitsOf(m), sim.faults.about("preparation "+m.Alloc)
	// The member with the obstacle is the first of the group that starts last, where there is an order.
	hasObstacle := m.Number == 0 && (m.Group == "a") != j.inOrder && specGroup(m) == m.Group
	switch {
	case j.obstacle == missingTemplate && hasObstacle:
		return forever
	case j.obstacle == slowDownload && hasObstacle, j.obstacle == lateTemplate && d.oneIn(8):
		return startTimeout + 5*time.Second
	}
	return d.upTo(5 * time.Second)
}

// startDelay has some members with a walltime start late, by more than the shortest walltime.
func (sim *simulation) startDelay(m nomadtest.Member) time.Duration {
	// An allocation that only interrupts a download is of no job.
	if m.Env[envJob] != "" && sim.traitsOf(m).walltime > 0 && sim.faults.about("slow node "+m.Alloc).oneIn(2) {
		return startTimeout / 2
	}
	return 0
}
