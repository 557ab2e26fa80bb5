package loop_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
	"caravan/internal/gate"
)

// This file has larger arrays, whose single tasks users act on, and most of which reuse their members. Only the seeds
// named "tasks" and "sweeps" have them. The audit takes an allocation to run one task, so simulation_tasks_audit_test.go
// judges these arrays in its place.

const firstSeedWithTasks = 1 << 22

const (
	reusedMembers feature = "reused-members"
	taskRequests  feature = "task-requests"
)

// taskTraits are those of an array of this file.
type taskTraits struct {
	hasTasks, reusesMembers bool
	maxParallel             int
}

// taskRun is one run of one task, as its member has seen it.
type taskRun struct {
	job             *job
	revision, index int
	alloc           string
	started, ended  time.Time
	// succeeded says that it came to its own end with 0, and wentOn that its member was then given another task.
	succeeded, wentOn bool
}

// taskRequest is a request about some tasks. One that isn't confirmed may have been stored all the same.
type taskRequest struct {
	job       *job
	revision  int
	kind      actionKind
	indexes   []int
	at        time.Time
	confirmed bool
}

func (sim *simulation) pickTaskFeatures(seed uint64, without []string) {
	if seed < firstSeedWithTasks || seed >= firstSeedWithSlurm && seed < firstSeedWithSweeps {
		return
	}
	for _, f := range []feature{reusedMembers, taskRequests} {
		sim.features[f] = !slices.Contains(without, string(f))
	}
	// With these the same jobspec can run twice, or wait for an array, which only the other audit can judge.
	for _, f := range []feature{unchangedJobspecs, checkedWrites, promptReruns, retractions, singletons, afterMembers} {
		delete(sim.features, f)
	}
}

// makeArrayOfTasks turns every third job into such an array.
func (sim *simulation) makeArrayOfTasks(j *job, number int) {
	if !sim.features[reusedMembers] && !sim.features[taskRequests] || number%3 != 0 {
		return
	}
	d := sim.faults.about("tasks of " + j.id)
	j.traits = traits{
		id: j.id, independent: true, rerunsNever: true, checkpoints: j.checkpoints, maxRestarts: oneOf(d, 0, 2, 1000), queueWalltime: sim.defaultWalltime(),
		maxRunTime: oneOf(d, 300*time.Millisecond, 2*time.Second, 4*time.Second), obstacle: oneOf(d, noObstacle, noObstacle, lateTemplate),
		taskTraits: taskTraits{hasTasks: true, reusesMembers: sim.features[reusedMembers] && !d.oneIn(4), maxParallel: oneOf(d, 0, 1, 3)},
	}
	j.groups, j.indexes = []group{{name: "a", count: 8, milli: oneOf(d, 500, 1000)}}, nil
	if j.reusesMembers {
		j.groups[0].count = oneOf(d, 12, 25, 40)
	}
	for i := range j.groups[0].count {
		j.indexes = append(j.indexes, 3*i+1)
	}
	sim.pickSlurmOptions(j)
}

func (j *job) addTaskOptions(spec *api.Job) {
	if j.maxParallel > 0 {
		spec.Meta["gang_max_parallel"] = strconv.Itoa(j.maxParallel)
	}
	if j.reusesMembers {
		spec.Meta[jobspec.ReuseMembersKey], spec.TaskGroups[0].Tasks[0].Identity = "true", &api.WorkloadIdentity{Env: true}
	}
}

// hasCancelledTasks reports whether a job may end as cancelled for that, after which even gang_rerun lets it run again.
func (sim *simulation) hasCancelledTasks(j *job) bool {
	return sim.askedAboutTasks(j, stopped, time.Now())
}

// askedAboutTasks reports whether a user had made a request of some kind about any tasks of a job by a time.
func (sim *simulation) askedAboutTasks(j *job, kind actionKind, by time.Time) bool {
	return slices.ContainsFunc(sim.taskRequests, func(r *taskRequest) bool { return r.job == j && r.kind == kind && !r.at.After(by) })
}

// askAboutTasks makes a request about a few tasks of one of the latest such arrays, now and then.
func (sim *simulation) askAboutTasks() {
	d := sim.faults.about("request about tasks")
	arrays := slices.DeleteFunc(slices.Clone(sim.jobs), func(j *job) bool { return !j.hasTasks || j.withdrawn() })
	if !sim.features[taskRequests] || len(arrays) == 0 || d.oneIn(2) {
		return
	}
	j := oneOf(d, arrays[max(0, len(arrays)-2):]...)
	first := d.intN(len(j.indexes))
	r := &taskRequest{job: j, revision: j.revision, kind: oneOf(d, stopped, paused, resumed, requeued), at: time.Now()}
	r.indexes = j.indexes[first:min(len(j.indexes), first+oneOf(d, 1, 3, 10))]
	ask := map[actionKind]func(*loop.Controller, context.Context, jobspec.Key, []int, string) error{
		stopped: (*loop.Controller).CancelTasks, paused: (*loop.Controller).PauseTasks,
		resumed: (*loop.Controller).ResumeTasks, requeued: (*loop.Controller).RequeueTasks,
	}[r.kind]
	r.confirmed = sim.withLeader(func(ctx context.Context, leader *term) error {
		published, err := leader.StateAt(ctx, j.lastRequest().index, new(j.key()))
		if err != nil || !published.Shows(j.lastRequest().index, new(j.key())) {
			return context.DeadlineExceeded
		}
		return ask(leader.Controller, ctx, j.key(), r.indexes, "bob")
	}) == nil
	sim.taskRequests = append(sim.taskRequests, r)
}

// runTasks stands in for "gangctl member tasks", or for the plain command of an array that doesn't reuse its members.
func (sim *simulation) runTasks(m nomadtest.Member) {
	sim.mutex.Lock()
	j := sim.jobs[slices.IndexFunc(sim.jobs, func(j *job) bool { return j.id == m.Env[envJob] })]
	sim.mutex.Unlock()
	revision, _ := strconv.Atoi(m.Env[envRevision]) // The simulation has set it.
	index, _ := strconv.Atoi(m.Env[gate.EnvIndex])  // The controller has.
	for later := 0; ; later++ {
		run := taskRun{job: j, revision: revision, index: index, alloc: m.Alloc, started: time.Now()}
		d := sim.faults.about("task " + m.Alloc)
		time.Sleep(1 + d.upTo(j.maxRunTime))
		command, _ := sim.nomad.CommandOf(m)
		run.ended = earliest(command.Ended, time.Now())
		interrupted := !earliest(command.Ended, command.Told).IsZero()
		next, code := report.NextTask{Stop: true}, 1
		if run.succeeded = !interrupted && !d.oneIn(30); run.succeeded {
			code = 0
		}
		if run.succeeded && j.reusesMembers && command.Signalled.IsZero() {
			next, code = sim.askForTask(m, jobspec.UnansweredCode(later), report.TaskDone{Index: index, Took: time.Since(run.started)})
		}
		run.wentOn = !next.Stop
		sim.mutex.Lock()
		sim.taskRuns = append(sim.taskRuns, run)
		sim.mutex.Unlock()
		if command, _ = sim.nomad.CommandOf(m); next.Stop || !earliest(command.Ended, command.Told).IsZero() {
			sim.nomad.Exit(m, code)
			return
		}
		index = next.Index
	}
}

// askForTask returns the next task, or else a stop with the code to exit with. Some answers are lost, some requests
// arrive again long after they were answered, and some members give up early.
func (sim *simulation) askForTask(m nomadtest.Member, unanswered int, done report.TaskDone) (next report.NextTask, code int) {
	stop, key := report.NextTask{Stop: true}, jobspec.Key{Namespace: api.DefaultNamespace, ID: m.Job}
	ask := func(leader *term) (report.NextTask, error) {
		ctx, cancel := context.WithTimeout(leader.alive, report.RequestTimeout)
		defer cancel()
		if _, alloc, err := leader.FindMember(ctx, key, m.Alloc); alloc == nil {
			return stop, errors.Join(err, loop.Refusal("it is no member"))
		}
		return leader.NextTask(ctx, key, m.Alloc, done)
	}
	giveUp := time.Now().Add(oneOf(sim.faults.about("patience "+m.Alloc), 1, 30*time.Second))
	for inDoubt := false; time.Now().Before(giveUp); time.Sleep(time.Second / 2) {
		d, leader := sim.faults.about("ask "+m.Alloc), sim.leader.Load()
		d.takeOwnMoment()
		command, connected := sim.nomad.CommandOf(m)
		reaches := connected && leader.alive.Err() == nil
		switch {
		case !command.Ended.IsZero():
			return stop, 1
		case !reaches && !inDoubt:
			return stop, 0
		case !reaches:
			continue
		case d.oneIn(10):
			time.AfterFunc(d.upTo(3*time.Second), func() { _, _ = ask(sim.leader.Load()) }) // Nobody waits for this answer.
			inDoubt = true
		}
		next, err := ask(leader)
		refused := errors.As(err, new(loop.Refusal)) && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded)
		switch {
		case err == nil && !d.oneIn(10):
			return next, 0
		case refused && inDoubt:
			return stop, unanswered
		case refused:
			return stop, 0
		}
		inDoubt = true
	}
	return stop, unanswered
}
