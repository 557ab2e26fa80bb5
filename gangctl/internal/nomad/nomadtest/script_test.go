package nomadtest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/gangctl/internal/jobspec/jobtest"
)

const (
	envSeconds = "SLEEP_SECONDS"
	anHour     = "3600"
	// stubbornJob has a command that ignores being told to stop.
	stubbornJob = "stubborn"
)

func sleepTask(seconds string, milli ...uint64) *api.Task {
	task := jobtest.Task("t", milli...)
	task.Env = map[string]string{envSeconds: seconds}
	task.Config = map[string]any{"command": "sleep", "args": []string{seconds}}
	return task
}

// plain returns a job without the hold, whose members become healthy at once.
func plain(id, kind string, groups ...*api.TaskGroup) *api.Job {
	for _, group := range groups {
		if kind == api.JobTypeService {
			group.Update = &api.UpdateStrategy{MaxParallel: new(0)}
			group.Migrate = &api.MigrateStrategy{MaxParallel: new(1), MinHealthyTime: new(time.Millisecond)}
		}
	}
	return &api.Job{ID: &id, Type: &kind, TaskGroups: groups}
}

func (c cluster) run(t *testing.T, job *api.Job) {
	_, _, err := c.api.Jobs().Register(job, nil)
	require.NoError(t, err)
}

func (c cluster) purge(t *testing.T, id string) {
	_, _, err := c.api.Jobs().Deregister(id, true, nil)
	require.NoError(t, err)
}

// await waits until a job's allocations are as described, in any order, and returns them.
func (c cluster) await(t *testing.T, id string, describe func(*api.AllocationListStub) string, want ...string) (allocs []*api.AllocationListStub) {
	t.Helper()
	harness.Poll(t, fmt.Sprintf("the allocations of %s are %q", id, want), func() (err error) {
		if allocs, _, err = c.api.Jobs().Allocations(id, true, nil); err != nil {
			return err
		}
		var got []string
		for _, a := range allocs {
			got = append(got, describe(a))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("they are %q", got)
		}
		return nil
	})
	return allocs
}

func status(a *api.AllocationListStub) string { return a.DesiredStatus + " " + a.ClientStatus }

func version(a *api.AllocationListStub) string { return fmt.Sprint(status(a), " v", a.JobVersion) }

func health(a *api.AllocationListStub) string {
	return fmt.Sprint(status(a), " ", a.DeploymentStatus != nil && a.DeploymentStatus.Healthy != nil && *a.DeploymentStatus.Healthy)
}

// events leaves out what a driver says of its own accord.
func events(a *api.AllocationListStub) string {
	var kinds []string
	state := a.TaskStates["t"]
	if state == nil {
		return ""
	}
	for _, event := range state.Events {
		switch event.Type {
		case api.TaskDriverMessage, api.TaskReceived:
		case api.TaskSignaling:
			kinds = append(kinds, event.Details["signal"])
		default:
			kinds = append(kinds, event.Type)
		}
	}
	return fmt.Sprintf("%s %d %q", state.State, state.Restarts, kinds)
}

func reportsTaskEvents(t *testing.T, c cluster) {
	blocked := sleepTask(anHour)
	blocked.Templates = []*api.Template{{EmbeddedTmpl: new(`{{ with nomadVar "nomad/jobs/blocked" }}{{ .a }}{{ end }}`), DestPath: new("local/a")}}
	c.run(t, plain("blocked", api.JobTypeBatch, jobtest.Group("g", 1, blocked)))
	c.run(t, plain("events", api.JobTypeBatch, jobtest.Group("g", 1, sleepTask(anHour))))

	alloc := &api.Allocation{ID: c.await(t, "events", events, `running 0 ["Task Setup" "Started"]`)[0].ID}
	require.NoError(t, c.api.Allocations().Restart(alloc, "t", nil))
	c.await(t, "events", events, `running 1 ["Task Setup" "Started" "Restart Signaled" "Terminated" "Restarting" "Started"]`)
	for range 9 {
		require.NoError(t, c.api.Allocations().Signal(alloc, nil, "t", "SIGCONT"))
	}
	_, _, err := c.api.Jobs().Deregister("events", false, nil)
	require.NoError(t, err)
	c.await(t, "events", status, "stop complete")
	c.await(t, "events", events, fmt.Sprintf("dead 1 %q", append(slices.Repeat([]string{"SIGCONT"}, 7), "Killing", "Terminated", "Killed")))

	alloc.ID = c.await(t, "blocked", events, `pending 0 ["Task Setup" "Template"]`)[0].ID
	require.ErrorContains(t, c.api.Allocations().Signal(alloc, nil, "t", "SIGCONT"), "Task not running")
	c.purge(t, "blocked")
}

func updatesAndScales(t *testing.T, c cluster) {
	task := sleepTask(anHour)
	job := plain("updated", api.JobTypeService, jobtest.Group("g", 1, task))
	c.run(t, job)
	c.await(t, "updated", version, "run running v0")
	task.KillTimeout = new(time.Second)
	c.run(t, job)
	c.await(t, "updated", version, "run running v1")
	task.Env["CHANGED"] = "yes"
	c.run(t, job)
	c.await(t, "updated", status, "run running", "stop complete")
	_, _, err := c.api.Jobs().Scale("updated", "g", new(2), "", false, nil, nil)
	require.NoError(t, err)
	c.await(t, "updated", status, "run running", "run running", "stop complete")
	c.purge(t, "updated")
}

// eventsDuring returns the types of the events about a job and its allocations.
func (c cluster) eventsDuring(t *testing.T, id string, do func()) (kinds []string) {
	// Without an index a real stream begins at the oldest event kept, and breaks if a write pushes that one out.
	_, recent, err := c.api.Jobs().List(nil)
	require.NoError(t, err)
	body, err := c.api.Raw().Response("/v1/event/stream?topic=Job&topic=Allocation", (&api.QueryOptions{WaitIndex: recent.LastIndex}).WithContext(t.Context()))
	require.NoError(t, err)
	defer body.Close()
	// Two jobs mark the start and the end, since a real stream begins with some earlier events.
	start, end := "before-"+id, "after-"+id
	c.run(t, jobtest.Held(start, jobtest.Group("g", 1, sleepTask(anHour))))
	do()
	c.run(t, jobtest.Held(end, jobtest.Group("g", 1, sleepTask(anHour))))
	for lines := json.NewDecoder(body); ; {
		var line struct {
			Events []struct {
				Type    string
				Payload struct{ Job, Allocation struct{ ID, JobID string } }
			}
		}
		require.NoError(t, lines.Decode(&line))
		for _, event := range line.Events {
			switch p := event.Payload; {
			case p.Job.ID == start && !slices.Contains(kinds, start):
				kinds = []string{start}
			case p.Job.ID == end:
				return kinds[1:]
			case p.Job.ID == id, p.Allocation.JobID == id:
				kinds = append(kinds, event.Type)
			}
		}
	}
}

func purgesSilently(t *testing.T, c cluster) {
	c.run(t, plain("purged", api.JobTypeBatch, jobtest.Group("g", 1, sleepTask(anHour))))
	c.await(t, "purged", status, "run running")
	kinds := c.eventsDuring(t, "purged", func() { c.purge(t, "purged") })
	require.Equal(t, "JobDeregistered", kinds[len(kinds)-1], "no event follows for the allocation")
	allocs, _, err := c.api.Jobs().Allocations("purged", true, nil)
	require.NoError(t, err)
	require.Empty(t, allocs)
}

func (c cluster) collectUntilGone(t *testing.T, id string) {
	harness.Poll(t, id+" is collected", func() error {
		c.collect()
		if job, _, err := c.api.Jobs().Info(id, nil); err == nil {
			return fmt.Errorf("it is %s", *job.Status)
		}
		return nil
	})
}

func collectsEndedWork(t *testing.T, c cluster) {
	groups := func() []*api.TaskGroup {
		return []*api.TaskGroup{jobtest.Group("quick", 1, sleepTask("0")), jobtest.Group("slow", 1, sleepTask(anHour))}
	}
	c.run(t, plain("current", api.JobTypeBatch, groups()...))
	c.run(t, plain("outdated", api.JobTypeBatch, groups()...))
	c.run(t, plain("finished", api.JobTypeBatch, groups()[0]))
	c.await(t, "current", status, "run complete", "run running")
	c.await(t, "outdated", status, "run complete", "run running")
	c.await(t, "finished", status, "run complete")
	c.run(t, jobtest.Held("outdated", groups()...))

	kinds := c.eventsDuring(t, "finished", func() { c.collectUntilGone(t, "finished") })
	require.Equal(t, "JobBatchDeregistered", kinds[len(kinds)-1])
	c.await(t, "finished", status)
	// A batch job that goes on loses only what has ended and is of an earlier version.
	c.await(t, "outdated", status, "run running")
	c.await(t, "current", status, "run complete", "run running")
	_, _, err := c.api.Jobs().Info("before-finished", nil)
	require.NoError(t, err, "a held job stays")
	c.purge(t, "current")
	c.purge(t, "outdated")
}

// collectsWhatIsStopping shows that the end of a member may never be reported.
func collectsWhatIsStopping(t *testing.T, c cluster) {
	task := sleepTask(anHour)
	task.Config, task.KillTimeout = map[string]any{"command": "sh", "args": []string{"-c", "trap '' INT TERM; sleep 3600"}}, new(20*time.Second)
	c.run(t, plain(stubbornJob, api.JobTypeBatch, jobtest.Group("g", 1, task)))
	alloc := c.await(t, stubbornJob, status, "run running")[0]
	c.run(t, jobtest.Held(stubbornJob, jobtest.Group("g", 1, task)))
	_, err := c.api.Allocations().Stop(&api.Allocation{ID: alloc.ID}, nil)
	require.NoError(t, err)
	c.await(t, stubbornJob, status, "stop running")
	harness.Poll(t, "the allocation is collected", func() error {
		c.collect()
		allocs, _, err := c.api.Jobs().Allocations(stubbornJob, true, nil)
		if len(allocs) == 0 {
			return err
		}
		require.Equal(t, "stop running", status(allocs[0]))
		return errors.New("it is still there")
	})
}

func drainsANode(t *testing.T, c cluster) {
	staying := plain("staying", api.JobTypeService, jobtest.Group("g", 1, sleepTask(anHour)))
	staying.TaskGroups[0].Migrate.MaxParallel = new(0)
	c.run(t, staying)
	c.run(t, plain("moving", api.JobTypeService, jobtest.Group("g", 2, sleepTask(anHour))))
	c.run(t, plain("batch", api.JobTypeBatch, jobtest.Group("g", 1, sleepTask(anHour))))
	c.await(t, "staying", health, "run running true")
	c.await(t, "moving", health, "run running true", "run running true")
	c.await(t, "batch", health, "run running false")

	c.drain()
	// The second member stays, since the first has nowhere to go.
	c.await(t, "moving", status, "run running", "stop complete")
	c.await(t, "staying", status, "run running")
	c.await(t, "batch", status, "run running")
	c.endDrain()
	c.await(t, "moving", status, "run running", "run running", "stop complete")
	c.purge(t, "moving")
	c.purge(t, "staying")
}

func marksUnreachableAllocations(t *testing.T, c cluster) {
	awaited := plain("awaited", api.JobTypeBatch, jobtest.Group("g", 1, sleepTask(anHour)))
	awaited.TaskGroups[0].Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour), Replace: new(false)}
	c.run(t, awaited)
	c.await(t, "awaited", status, "run running")
	c.disconnect()
	c.await(t, "awaited", status, "run unknown")
	c.await(t, "batch", status, "stop lost")
}
