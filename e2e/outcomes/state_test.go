package outcomes_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

func TestControllerState(t *testing.T) {
	t.Parallel()
	file := filepath.Join(harness.TempDir(t), "controller.hcl")
	write := func(queues string) {
		require.NoError(t, os.WriteFile(file, []byte(quickRestarts+"queue \"default\" {}\n"+queues), 0o644))
	}
	write(`queue "lab" {}`)
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 1), ACL: true, Controller: harness.ControllerSpec{ConfigFile: file}})
	c.Run("a removed queue is given as the reason", func(t *testing.T, c *harness.Cluster) {
		removedQueue(t, c, func(queues string) {
			write(queues)
			c.Controller().Signal(syscall.SIGHUP)
		})
	})
	c.Run("damaged variables stop no other job", damagedVariables)
}

func removedQueue(t *testing.T, c *harness.Cluster, reload func(queues string)) {
	array := probe.Submit(c, probe.Job{ID: "array", Meta: meta{"gang_mode": "independent", "gang_queue": "lab", "gang_max_parallel": "1"},
		Groups: one(probe.Group{Count: 2})})
	service := probe.Submit(c, probe.Job{ID: "service", Type: "service", Meta: meta{"gang_mode": "independent", "gang_queue": "lab"}})
	shard, replica := array.WaitStarts(1), service.WaitStarts(1)

	reload("")
	c.Eventually("the queue to be gone", func() bool { return !strings.Contains(c.Gangctl("queues", "-json"), `"lab"`) })
	require.True(t, shard[0].Alive() && replica[0].Alive(), "a reload stops nothing")
	array.Exit(0, shard...)
	service.Exit(1, replica...)
	for _, job := range []string{array.ID, service.ID} {
		c.WaitStatus(job, "the queue as its reason", func(s harness.Status) bool { return strings.Contains(s.Reason, `"lab"`) })
	}

	reload(`queue "lab" {}`)
	array.Exit(0, array.WaitStarts(2)[1])
	c.EndsAs(array.ID, "succeeded")
	service.WaitStarts(2)
	c.StopJobs(service.ID)
}

func damagedVariables(t *testing.T, c *harness.Cluster) {
	unlucky, bystander := probe.Submit(c, probe.Job{ID: "unlucky"}), probe.Submit(c, probe.Job{ID: "bystander"})
	running := append(unlucky.WaitStarts(1), bystander.WaitStarts(1)...)
	c.WaitState(unlucky.ID, "running")
	harness.Stop(c.Controller())
	record := recordOf(c, unlucky.ID)
	damaged := []string{record.Path, "caravan/usage", "caravan/workload"}
	for _, digit := range "0123456789abcdef" {
		damaged = append(damaged, "caravan/history/"+string(digit), "caravan/history/plain/"+string(digit))
	}
	for _, path := range damaged {
		_, _, err := c.API.Variables().Create(&api.Variable{Path: path, Items: api.VariableItems{"json": `{"version": 1, "cut off`}}, nil)
		require.NoError(t, err)
	}
	c.Restart(c.Controller())

	probe.Submit(c, probe.Job{ID: "afterwards", Groups: one(probe.Group{Count: 2, Then: "leave 0"})})
	c.EndsAs("afterwards", "succeeded")
	assert.Contains(t, c.Status(unlucky.ID).Reason, record.Path)
	assert.True(t, running[0].Alive(), "a job whose record is unreadable is left alone")
	bystander.Exit(0, running[1])
	c.EndsAs(bystander.ID, "succeeded")

	_, _, err := c.API.Variables().Create(record, nil)
	require.NoError(t, err)
	c.Restart(c.Controller())
	unlucky.Exit(0, running[0])
	c.EndsAs(unlucky.ID, "succeeded")
	assert.Len(t, unlucky.Starts(), 1)
}

func recordOf(c *harness.Cluster, job string) *api.Variable {
	list, _, err := c.API.Variables().PrefixList("caravan/jobs/", nil)
	require.NoError(c.T(), err)
	for _, entry := range list {
		variable, _, err := c.API.Variables().Read(entry.Path, nil)
		require.NoError(c.T(), err)
		if strings.Contains(variable.Items["json"], `"id":"`+job+`"`) {
			return variable
		}
	}
	require.FailNow(c.T(), "there is no record of "+job)
	return nil
}
