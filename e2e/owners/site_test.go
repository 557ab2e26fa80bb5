// Package owners_test checks on real agents whom jobs belong to, and what users can ask of them.
package owners_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const (
	hold  = "constraint {\nattribute = \"${meta.gang_admitted}\"\noperator = \"is_set\"\n}"
	sleep = "exec sleep 600"
	// independent is a line of a job's meta.
	independent = "gang_mode = \"independent\"\n"
)

// job is a held job of one group, by default a batch job.
type job struct {
	id, script string
	count      int
	service    bool
	// meta and blocks are further lines of the job's meta and of the job.
	meta, blocks string
}

func (j job) String() string {
	kind := api.JobTypeBatch
	if j.service {
		kind = api.JobTypeService
	}
	return fmt.Sprintf(`job %q {
		type = %q
		%s
		%s
		meta {
			%s
		}
		group "g" {
			count = %d
			task "main" {
				driver = "caravan"
				config {
					command = "sh"
					args    = ["-c", %q]
				}
				resources {
					cpu    = 10
					memory = 32
				}
			}
		}
	}`, j.id, kind, hold, j.blocks, j.meta, max(j.count, 1), j.script)
}

// run submits a job with gangctl, straight to Nomad.
func run(c *harness.Cluster, j job) {
	c.T().Helper()
	c.Direct().Gangctl("run", "-detach", c.WriteFile("job.nomad.hcl", j.String()))
}

// status has the fields of gangctl status -json that are about owners.
type status struct {
	User       string
	Unverified bool `json:"user_unverified"`
	Paused     bool
	Submitted  time.Time
	Changes    []struct{ User, Action string }
	Failed     []failedMember `json:"failed_members"`
	Members    []struct{ Job string }
}

type failedMember struct {
	Index    int
	ExitCode int `json:"exit_code"`
}

func decode(c *harness.Cluster, s harness.Status) (decoded status) {
	require.NoError(c.T(), json.Unmarshal([]byte(s.JSON), &decoded))
	return decoded
}

func statusOf(c *harness.Cluster, id string) status { return decode(c, c.Status(id)) }

// changes returns each as "USER ACTION".
func (s status) changes() (texts []string) {
	for _, change := range s.Changes {
		texts = append(texts, change.User+" "+change.Action)
	}
	return texts
}

// waitRunning waits until some members of a job run in an attempt.
func waitRunning(c *harness.Cluster, id string, attempt, members int) status {
	c.T().Helper()
	return decode(c, c.WaitStatus(id, fmt.Sprintf("%d members to run in attempt %d", members, attempt), func(s harness.Status) bool {
		return s.State == "running" && s.Attempt == attempt && strings.Count(strings.Join(s.MemberStatuses(), " "), "running") == members
	}))
}

func waitIdle(c *harness.Cluster, ids ...string) {
	c.T().Helper()
	for _, id := range ids {
		c.Eventually(id+" to hold nothing", func() bool { return len(c.LiveAllocs(id)) == 0 })
	}
}

// derivedJobs returns the IDs of the jobs that run the members.
func (s status) derivedJobs() (ids []string) {
	for _, member := range s.Members {
		ids = append(ids, member.Job)
	}
	return ids
}

func accessorOf(c *harness.Cluster) string {
	token, _, err := c.API.ACLTokens().Self(&api.QueryOptions{AuthToken: c.OwnToken()})
	require.NoError(c.T(), err)
	return token.AccessorID
}

// imitate registers a job as Nomad has it, accessor and mark included, with the view's token and another command.
func imitate(c *harness.Cluster, id, newID, script string) {
	stored, _, err := c.API.Jobs().Info(id, nil)
	require.NoError(c.T(), err)
	stored.ID, stored.TaskGroups[0].Tasks[0].Config["args"] = &newID, []string{"-c", script}
	_, _, err = c.API.Jobs().Register(stored, &api.WriteOptions{AuthToken: c.OwnToken()})
	require.NoError(c.T(), err)
}

// refusal runs a gangctl command that must fail, and returns its error.
func refusal(c *harness.Cluster, args ...string) string {
	c.T().Helper()
	result := c.TryGangctl(args...)
	require.Equal(c.T(), 1, result.Code, result)
	return result.Stderr
}
