// Package limits_test checks on real agents that the queues' walltimes and limits hold, and that users get their share.
package limits_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const hold = "constraint {\nattribute = \"${meta.gang_admitted}\"\noperator = \"is_set\"\n}"

// sleeper submits a job of little CPU and memory that sleeps, and returns its ID.
func sleeper(c *harness.Cluster, queue string, seconds int, flags ...string) string {
	c.T().Helper()
	return strings.TrimSpace(c.Gangctl(sleeperArgs(queue, seconds, flags...)...))
}

func sleeperArgs(queue string, seconds int, flags ...string) []string {
	return slices.Concat([]string{"submit", "-queue", queue, "-cpu", "10", "-memory", "32"}, flags, []string{"sleep", fmt.Sprint(seconds)})
}

// jobspec is a held job without GPUs. meta has lines of its meta block.
func jobspec(id, kind, meta string) string {
	return fmt.Sprintf(`job %q {
		type = %q
		%s
		meta {
			%s
		}
		group "g" {
			task "main" {
				driver = "caravan"
				config {
					command = "sleep"
					args    = ["600"]
				}
				resources {
					cpu    = 10
					memory = 32
				}
			}
		}
	}`, id, kind, hold, meta)
}

// refusal runs a gangctl command that must fail, and returns its error.
func refusal(c *harness.Cluster, args ...string) string {
	c.T().Helper()
	result := c.TryGangctl(args...)
	require.NotZero(c.T(), result.Code, result)
	return result.Stderr
}

func walltimeOf(c *harness.Cluster, id string) float64 {
	var job struct {
		Seconds float64 `json:"walltime_seconds"`
	}
	require.NoError(c.T(), json.Unmarshal([]byte(c.Status(id).JSON), &job))
	return job.Seconds
}

// queue and user have fields of gangctl queues -json.
type queue struct {
	Name   string
	Models []struct {
		Name string
		Used float64
	}
	Users []user
}

type user struct {
	Name             string
	GPUs             float64
	Running, Waiting int
	RecentGPUHours   float64 `json:"recent_gpu_hours"`
}

func tryQueue(c *harness.Cluster, name string) (found queue) {
	var queues []queue
	_ = json.Unmarshal([]byte(c.TryGangctl("queues", "-json").Stdout), &queues) // Without a leader there are none.
	if at := slices.IndexFunc(queues, func(q queue) bool { return q.Name == name }); at >= 0 {
		return queues[at]
	}
	return found
}

func (q queue) user(name string) (found user) {
	if at := slices.IndexFunc(q.Users, func(u user) bool { return u.Name == name }); at >= 0 {
		return q.Users[at]
	}
	return found
}
