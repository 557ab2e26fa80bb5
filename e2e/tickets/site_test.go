// Package tickets_test checks on real agents, with ACLs, what the controller does for Slurm's commands: job IDs, keys,
// the rights of members, and the options that sbatch writes.
package tickets_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

type ticket struct {
	ID          int64
	Key         []byte
	Controllers []string
}

func (t ticket) job() string { return strconv.FormatInt(t.ID, 10) }

// call makes a request of a controller with the view's token, and returns the status and the body.
func call(c *harness.Cluster, method, path string) (int, string) {
	request, err := http.NewRequestWithContext(c.T().Context(), method, c.RunningController().Address+path, nil)
	require.NoError(c.T(), err)
	request.Header.Set("X-Nomad-Token", c.OwnToken())
	response, err := http.DefaultClient.Do(request)
	if !assert.NoError(c.T(), err) {
		return 0, ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	assert.NoError(c.T(), err)
	return response.StatusCode, string(body)
}

func statusOfCall(c *harness.Cluster, method, path string) int {
	status, _ := call(c, method, path)
	return status
}

// ask is call for a request that must succeed.
func ask[T any](c *harness.Cluster, method, path string) (answer T) {
	c.T().Helper()
	status, body := call(c, method, path)
	if assert.Equal(c.T(), http.StatusOK, status, body) {
		assert.NoError(c.T(), json.Unmarshal([]byte(body), &answer))
	}
	return answer
}

func takeTicket(c *harness.Cluster, count int) ticket {
	return ask[ticket](c, http.MethodPost, fmt.Sprint("/v1/slurm/ticket?count=", count))
}

func keyOf(member *harness.Cluster) []byte {
	return ask[ticket](member, http.MethodPost, "/v1/slurm/key").Key
}

// facts has the fields of a job's status that these tests are about.
type facts struct {
	User      string
	Paused    bool
	WaitCause string `json:"wait_cause"`
	EndCause  string `json:"end_cause"`
	Signal    int
	Changes   []struct{ User, Action string }
}

func factsOf(c *harness.Cluster, status harness.Status) (decoded facts) {
	require.NoError(c.T(), json.Unmarshal([]byte(status.JSON), &decoded))
	return decoded
}

// newJob returns a held job whose members write their workload identities into a folder, and then sleep.
func newJob(id string, members int, dir string) *api.Job {
	task := api.NewTask("main", "caravan").Require(&api.Resources{CPU: new(10), MemoryMB: new(32)})
	task.Identity = &api.WorkloadIdentity{Env: true}
	task.Config = map[string]any{"command": "sh", "args": []string{"-c", `printf %s "$NOMAD_TOKEN" > "$0/$NOMAD_ALLOC_ID"; exec sleep 600`, dir}}
	job := &api.Job{ID: &id, Type: new(api.JobTypeBatch)}
	job.Constrain(api.NewConstraint("${meta.gang_admitted}", "is_set", ""))
	return job.AddTaskGroup(api.NewTaskGroup("g", members).AddTask(task))
}

// newSlurmJob is newJob with the meta key that sbatch writes.
func newSlurmJob(t ticket, members int, dir string) *api.Job {
	description := fmt.Appendf(nil, `{"version":1,"id":%d,"nodes":[{"tasks":1,"cpus":1}]}`, t.ID)
	return newJob(t.job(), members, dir).SetMeta("caravan_slurm", base64.StdEncoding.EncodeToString(description))
}

func register(c *harness.Cluster, job *api.Job) {
	c.T().Helper()
	_, _, err := c.API.Jobs().Register(job, &api.WriteOptions{AuthToken: c.OwnToken()})
	require.NoError(c.T(), err)
}

// asMembers waits until some members of a job run in an attempt, and returns the cluster as each of them sees it.
func asMembers(c *harness.Cluster, id string, attempt, count int, dir string) (views []*harness.Cluster) {
	c.T().Helper()
	status := c.WaitStatus(id, "its members to run", func(s harness.Status) bool {
		return s.State == "running" && s.Attempt == attempt && len(s.Members) == count
	})
	for _, member := range status.Members {
		var token []byte
		c.Eventually("a member to write its identity", func() bool {
			token, _ = os.ReadFile(filepath.Join(dir, member.AllocID))
			return len(token) > 0
		})
		views = append(views, c.WithEnv("NOMAD_TOKEN="+string(token), "CARAVAN_ADDR="+c.RunningController().Address))
	}
	return views
}

// withClaimsOf returns a view whose token has the claims of one workload, and the signature of another.
func withClaimsOf(claimed, signer *harness.Cluster) *harness.Cluster {
	parts := strings.Split(signer.OwnToken(), ".")
	parts[1] = strings.Split(claimed.OwnToken(), ".")[1]
	return signer.WithEnv("NOMAD_TOKEN=" + strings.Join(parts, "."))
}

// allowSubmitting gives the workloads of a job the right to submit jobs.
func allowSubmitting(c *harness.Cluster, id string) {
	_, err := c.API.ACLPolicies().Upsert(&api.ACLPolicy{
		Name: "submit-" + id, Rules: `namespace "default" { capabilities = ["read-job", "list-jobs", "submit-job"] }`,
		JobACL: &api.JobACL{Namespace: api.DefaultNamespace, JobID: id},
	}, nil)
	require.NoError(c.T(), err)
}

// submit runs gangctl submit with the least resources, and returns the job's ID.
func submit(c *harness.Cluster, args ...string) string {
	c.T().Helper()
	return strings.TrimSpace(c.Gangctl(append([]string{"submit", "-cpu", "10", "-memory", "32MiB"}, args...)...))
}
