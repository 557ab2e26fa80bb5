//go:build long

package outcomes_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
	"caravan/internal/names"
)

func TestWhileCommandsAreKeptBack(t *testing.T) {
	c := start(t, "", harness.NodeSpec{GPUs: 1})
	c.Together(map[string]harness.Subtest{
		"a template changes":         templateChangesBeforeRelease,
		"the job is cancelled":       cancelBeforeRelease,
		"groups start in order":      inOrderWaitsForTemplate,
		"the walltime hasn't begun":  walltimeBeginsAtRelease,
		"the same job is sent again": resubmissionBeforeRelease,
	})
	for name, disturb := range map[string]func(*harness.Cluster){
		"controller": func(c *harness.Cluster) { c.Restart(c.Controller()) },
		"client":     func(c *harness.Cluster) { c.Restart(c.Node(1)) },
		"driver":     func(c *harness.Cluster) { c.KillPlugin(c.Node(1), names.DriverPlugin) },
	} {
		c.Run("the "+name+" restarts", func(t *testing.T, c *harness.Cluster) {
			p := submitHalfReady(c, name, nil)
			disturb(c)
			startsStay(c, p, 0)
			finishHalfReady(c, p)
		})
	}
}

// submitHalfReady returns once the head is kept back, and the worker waits for its template.
func submitHalfReady(c *harness.Cluster, id string, change func(*probe.Job)) *probe.Probe {
	job := pair(id, "caravan", probe.Template("nomad/jobs/"+id))
	if change != nil {
		change(&job)
	}
	p := probe.Submit(c, job)
	c.WaitReason(id, "starting", `1 of 2 members are ready to start: task "main" of worker[0]`)
	return p
}

func finishHalfReady(c *harness.Cluster, p *probe.Probe) []probe.Start {
	probe.SetValue(c, "nomad/jobs/"+p.ID, "here")
	gang := p.WaitStarts(2)
	p.Exit(0, gang...)
	assert.Zero(c.T(), c.EndsAs(p.ID, "succeeded").Restarts)
	assert.Len(c.T(), p.Starts(), 2)
	return gang
}

func templateChangesBeforeRelease(t *testing.T, c *harness.Cluster) {
	const variable = "nomad/jobs/changing/head"
	probe.SetValue(c, variable, "a")
	p := submitHalfReady(c, "changing", func(job *probe.Job) { job.Groups[0].InTask = probe.Template(variable) })
	probe.SetValue(c, variable, "b")
	c.Eventually("the gang to be placed again", func() bool { return len(c.Allocs(p.ID)) == 4 })
	for _, member := range finishHalfReady(c, p) {
		assert.Equal(t, map[string]string{"head": "b", "worker": "here"}[member.Group], member.Value)
	}
}

func cancelBeforeRelease(t *testing.T, c *harness.Cluster) {
	p := submitHalfReady(c, "cancelled", nil)
	c.StopJobs(p.ID)
	status := c.EndsAs(p.ID, "cancelled")
	assert.NotContains(t, status.MemberStatuses(), "complete")
	assert.Empty(t, p.Events())
}

func inOrderWaitsForTemplate(t *testing.T, c *harness.Cluster) {
	p := probe.Submit(c, probe.Job{ID: "ordered", Meta: meta{"gang_startup": "in_order"}, Groups: []probe.Group{
		{Name: "first", InTask: probe.Template("nomad/jobs/ordered")}, {Name: "second"},
	}})
	c.WaitReason(p.ID, "starting", "nomad/jobs/ordered")
	startsStay(c, p, 0)
	assert.Equal(t, "first", finishHalfReady(c, p)[0].Group)
}

func walltimeBeginsAtRelease(t *testing.T, c *harness.Cluster) {
	p := submitHalfReady(c, "timed", func(job *probe.Job) { job.Meta["gang_walltime"] = "15s" })
	c.Consistently("the job waits", 16*time.Second, func() bool { return len(c.LiveAllocs(p.ID)) == 2 })
	probe.SetValue(c, "nomad/jobs/timed", "here")
	p.WaitStarts(2)
	assert.Contains(t, c.EndsAs(p.ID, "failed").Reason, "walltime")
}

func resubmissionBeforeRelease(t *testing.T, c *harness.Cluster) {
	p := submitHalfReady(c, "resent", nil)
	p.Submit()
	startsStay(c, p, 0)
	finishHalfReady(c, p)
}

func TestPreemptions(t *testing.T) {
	c := start(t, "start_timeout = \"20s\"\npreemption { min_run_time = \"1s\" }", harness.NodeSpec{GPUs: 3}, harness.NodeSpec{GPUs: 1}, harness.NodeSpec{GPUs: 1})
	c.Together(map[string]harness.Subtest{
		"node-1": func(_ *testing.T, c *harness.Cluster) {
			c.Run("only the members that a shrink takes save", shrinkWithCheckpoint)
		},
		"node-2": func(_ *testing.T, c *harness.Cluster) {
			for name, job := range map[string]probe.Job{
				"solo":     {},
				"raw_exec": {Groups: one(probe.Group{Driver: "raw_exec"})},
				"array":    {Meta: meta{"gang_mode": "independent"}},
			} {
				c.Run("a victim saves and finds its files/"+name, victimResumes(name, job))
			}
		},
		"node-3": func(_ *testing.T, c *harness.Cluster) {
			c.Run("a job that can't start evicts only once", stalledPreemptor)
		},
	})
}

func shrinkWithCheckpoint(t *testing.T, c *harness.Cluster) {
	elastic := probe.Submit(c, probe.Job{ID: "elastic", Node: "node-1", Priority: 20, Meta: meta{"gang_checkpoint": "SIGUSR1@9m"},
		Groups: one(probe.Group{Count: 3, Milli: 1000, ExitOn: "SIGUSR1", InGroup: `meta { gang_min = "1" }`})})
	gang := elastic.WaitStarts(3)
	slices.SortFunc(gang, func(a, b probe.Start) int { return a.Index - b.Index })
	probe.Submit(c, probe.Job{ID: "needs-two", Node: "node-1", Priority: 90, Groups: one(probe.Group{Milli: 2000})}).WaitStarts(1)
	for rank, want := range [][]string{nil, {"SIGUSR1"}, {"SIGUSR1"}} {
		assert.Equal(t, want, elastic.Signals(gang[rank]))
	}
	elastic.Exit(0, gang[0])
	assert.Equal(t, 1, c.EndsAs(elastic.ID, "succeeded").Attempt)
}

func victimResumes(id string, job probe.Job) harness.Subtest {
	return func(t *testing.T, c *harness.Cluster) {
		p := probe.New(c, job)
		p.ID, p.Node, p.Priority = id, "node-2", 20
		p.Meta = meta{"gang_checkpoint": "SIGUSR1@9m", "gang_max_restarts": "0"}
		maps.Copy(p.Meta, job.Meta)
		p.Groups[0].Milli, p.Groups[0].ExitOn, p.Groups[0].InGroup = 1000, "SIGUSR1", "ephemeral_disk { sticky = true }"
		p.Submit()
		first := p.WaitStarts(1)[0]
		p.WaitReported(first)
		preempt(c, "after-"+id)
		assert.Equal(t, []string{"SIGUSR1"}, p.Signals(first))
		second := p.WaitStarts(2)[1]
		assert.Equal(t, "v1", second.Data)
		p.Exit(0, second)
		c.EndsAs(id, "succeeded")
	}
}

func stalledPreemptor(t *testing.T, c *harness.Cluster) {
	victim := probe.Submit(c, probe.Job{ID: "victim", Node: "node-3", Priority: 20, Groups: one(probe.Group{Milli: 1000})})
	victim.WaitStarts(1)
	stalled := probe.Submit(c, probe.Job{ID: "stalled", Node: "node-3", Priority: 90,
		Groups: one(probe.Group{Milli: 1000, InTask: probe.Template("nomad/jobs/stalled")})})
	second := victim.WaitStarts(2)[1]
	c.Consistently("the victim runs on", 10*time.Second, second.Alive)
	assert.Contains(t, c.WaitState(stalled.ID, "queued").Reason, "nomad/jobs/stalled")

	probe.SetValue(c, "nomad/jobs/stalled", "here")
	stalled.Submit()
	stalled.WaitStarts(1)
}

func TestGangsAndTheirNodes(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{
		Nodes: harness.Nodes(3, 1), ACL: true, ServerConfig: harness.FastHeartbeats, Controller: harness.ControllerSpec{Config: quickRestarts},
	})
	c.Run("a gang waits for a member that isn't to be replaced", func(t *testing.T, c *harness.Cluster) {
		p := probe.Submit(c, probe.Job{ID: "patient", Groups: one(probe.Group{Count: 2, Milli: 1000,
			InGroup: "disconnect {\nlost_after = \"1h\"\nreplace = false\n}"})})
		gang := p.WaitStarts(2)
		p.WaitReported(gang...)
		node := c.NodeOf(gang[1].Alloc)
		harness.Pause(node)
		defer harness.Resume(node)
		c.WaitStatus(p.ID, "a reason that names the node", func(s harness.Status) bool { return strings.Contains(s.Reason, node.Name) })
		c.Restart(c.Controller())
		startsStay(c, p, 2)
		harness.Resume(node)
		c.WaitAllocs(p.ID, 2, "running")
		p.Exit(0, gang...)
		assert.Equal(t, 1, c.EndsAs(p.ID, "succeeded").Attempt)
	})
	c.Run("a drain moves a service whole, and one disk is left behind", func(t *testing.T, c *harness.Cluster) {
		p := probe.Submit(c, probe.Job{ID: "shards", Type: "service", Groups: one(probe.Group{Count: 2, Milli: 1000, InGroup: "ephemeral_disk { sticky = true }"})})
		first := p.WaitStarts(2)
		c.Nomad("node", "drain", "-enable", "-deadline", "1h", "-detach", "-yes", c.NodeOf(first[0].Alloc).ID)
		second := p.WaitStarts(4)[2:]
		require.False(t, probe.AnyAlive(first))
		assert.ElementsMatch(t, []string{"", "v1"}, []string{second[0].Data, second[1].Data})
		status := c.WaitAttempt(p.ID, 2)
		assert.Contains(t, strings.Join(status.Warnings, "\n"), "without the data")
		assert.Zero(t, status.Restarts)
	})
}
