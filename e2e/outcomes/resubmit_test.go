package outcomes_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

func TestSubmissions(t *testing.T) {
	c := start(t, "", harness.NodeSpec{GPUs: 2})
	c.Run("odd names", func(_ *testing.T, c *harness.Cluster) { c.Together(oddNames()) })
	c.Together(map[string]harness.Subtest{
		"a version's tag stays on that version":      versionTag,
		"a gang_success job loses a group":           fewerGroups,
		"a gang's new tag restarts nothing":          gangChangesInPlace,
		"a gang's sticky disks outlive a restart":    gangKeepsDisks,
		"a changed template costs a gang no restart": templateRestartsGang,
	})
	c.Run("preserved resources have no pins", preservedResources)
	c.Run("a broken gang stops while Nomad takes no jobs", registrationRejected)
	c.Run("an invalid job stays listed", invalidJobStaysListed)
}

func versionTag(t *testing.T, c *harness.Cluster) {
	p := probe.Submit(c, probe.Job{ID: "tagged", Type: "service"})
	first := p.WaitStarts(1)
	c.Nomad("job", "tag", "apply", "-name", "golden", p.ID)
	p.Exit(1, first...)
	p.Exit(1, p.WaitStarts(2)[1])
	p.WaitStarts(3)
	versions, _, _, err := c.API.Jobs().Versions(p.ID, false, nil)
	require.NoError(t, err)
	assert.Len(t, slices.DeleteFunc(versions, func(job *api.Job) bool { return job.VersionTag == nil }), 1)
	c.StopJobs(p.ID)
}

func fewerGroups(t *testing.T, c *harness.Cluster) {
	p := probe.Submit(c, probe.Job{ID: "shrinking", Meta: meta{"gang_success": "head"},
		Groups: []probe.Group{{Name: "head"}, {Name: "a"}, {Name: "b", ExitOn: "SIGHUP", InTask: `kill_timeout = "20s"`}}})
	first := p.WaitStarts(3)
	member := func(group string) probe.Start {
		return first[slices.IndexFunc(first, func(s probe.Start) bool { return s.Group == group })]
	}
	// The job has ended, and its last group is still exiting, when the shorter jobspec comes.
	p.Exit(0, member("head"))
	c.EndsAs(p.ID, "succeeded")
	p.Groups = p.Groups[:1]
	p.Submit()
	c.WaitState(p.ID, "queued", "starting", "running")
	if member("b").Alive() {
		p.Exit(0, member("b"))
	}
	p.Exit(0, p.WaitStarts(4)[3])
	assert.Len(t, c.EndsAs(p.ID, "succeeded").Members, 1)
	assert.True(t, c.Controller().Running())
}

func gangChangesInPlace(t *testing.T, c *harness.Cluster) {
	service := func(tag string) string {
		return "service {\nname = \"shards\"\nprovider = \"nomad\"\ntags = [\"" + tag + "\"]\n}"
	}
	p := probe.Submit(c, probe.Job{ID: "shards", Type: "service", Groups: one(probe.Group{Count: 2, InGroup: service("old")})})
	gang := p.WaitStarts(2)
	c.WaitState(p.ID, "running")
	p.Groups[0].InGroup = service("new")
	p.Submit()
	c.Eventually("both members to have the new tag", func() bool {
		entries, _, err := c.API.Services().Get("shards", nil)
		return err == nil && len(entries) == 2 && entries[0].Tags[0] == "new" && entries[1].Tags[0] == "new"
	})
	startsStay(c, p, 2)
	assert.True(t, gang[0].Alive() && gang[1].Alive())

	// It is still one gang.
	p.Exit(1, gang[0])
	p.WaitStarts(4)
	assert.False(t, probe.AnyAlive(gang))
	c.StopJobs(p.ID)
}

func gangKeepsDisks(t *testing.T, c *harness.Cluster) {
	const sticky = "ephemeral_disk { sticky = true }"
	p := probe.Submit(c, probe.Job{ID: "caches", Type: "service", Groups: []probe.Group{
		{Name: "ours", Count: 2, InGroup: sticky}, {Name: "other", Driver: "raw_exec", InGroup: sticky},
	}})
	p.WaitStarts(3)
	p.Revision = "v2"
	p.Submit()
	for _, member := range p.WaitStarts(6)[3:] {
		assert.Equal(t, []string{"v2", "v1", "v1"}, []string{member.Revision, member.Data, member.Local}, member.Group)
	}
	c.StopJobs(p.ID)
}

// With -preserve-resources Nomad copies the resources of the admitted job, which name a GPU.
func preservedResources(t *testing.T, c *harness.Cluster) {
	if c.NomadBefore("1.11.0") {
		t.Skip("Nomad has -preserve-resources from 1.11 on")
	}
	p := probe.Submit(c, probe.Job{ID: "preserved", Type: "service", Node: "node-1", Groups: one(probe.Group{Milli: 1000})})
	p.WaitStarts(1)
	other := c.AddNode(harness.NodeSpec{GPUs: 1})
	p.Node, p.Revision = other.Name, "v2"
	cmd := c.Command("nomad", "job", "run", "-detach", "-preserve-resources", "-")
	cmd.Stdin = strings.NewReader(p.HCL())
	c.Must(cmd)
	moved := p.WaitStarts(2)[1]
	assert.Equal(t, []string{other.Name, "v2"}, []string{moved.Node, moved.Revision})
	c.StopJobs(p.ID)
}

func registrationRejected(t *testing.T, c *harness.Cluster) {
	p := probe.Submit(c, probe.Job{ID: "frozen", Groups: one(probe.Group{Count: 2})})
	first := p.WaitStarts(2)
	c.Nomad("operator", "scheduler", "set-config", "-reject-job-registration=true")
	p.Exit(1, first[0])
	waitGone(c, first...)
	c.WaitStatus(p.ID, "the refusal to be shown", func(s harness.Status) bool { return strings.Contains(s.JSON, "registration") })
	startsStay(c, p, 2)

	c.Nomad("operator", "scheduler", "set-config", "-reject-job-registration=false")
	second := p.WaitStarts(4)[2:]
	assert.Equal(t, []int{2, 2}, []int{second[0].Attempt, second[1].Attempt})
	p.Exit(0, second...)
	assert.Equal(t, 1, c.EndsAs(p.ID, "succeeded").Restarts)
}

func templateRestartsGang(t *testing.T, c *harness.Cluster) {
	probe.SetValue(c, "nomad/jobs/reload", "a")
	job := pair("reload", "caravan", probe.Template("nomad/jobs/reload"))
	job.Groups[0].InTask = job.Groups[1].InTask
	p := probe.Submit(c, job)
	first := p.WaitStarts(2)
	p.WaitReported(first...)

	probe.SetValue(c, "nomad/jobs/reload", "b")
	second := p.WaitStarts(4)[2:]
	assert.False(t, probe.AnyAlive(first))
	for _, member := range second {
		assert.Equal(t, []any{"b", 2}, []any{member.Value, member.Attempt})
	}
	p.Exit(0, second...)
	assert.Zero(t, c.EndsAs(p.ID, "succeeded").Restarts)
}
