package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// Status is what `gangctl status -json JOB` promises to print.
type Status struct {
	ID        string   `json:"id"`
	Namespace string   `json:"namespace"`
	State     string   `json:"state"`
	Reason    string   `json:"reason"`
	Warnings  []string `json:"warnings"`
	Attempt   int      `json:"attempt"`
	Restarts  int      `json:"restarts"`
	ExitCode  int      `json:"exit_code"`
	Members   []Member `json:"members"`
	// JSON is the whole output, for further fields.
	JSON string `json:"-"`
}

// Member is one member in a Status.
type Member struct {
	Group   string `json:"group"`
	Rank    int    `json:"rank"`
	Node    string `json:"node"`
	AllocID string `json:"alloc_id"`
	GPUs    []GPU  `json:"gpus"`
}

// GPU is a member's share of one GPU.
type GPU struct {
	UUID  string `json:"uuid"`
	Milli int    `json:"milli"`
}

// MemberStatuses returns each member's "status". Member lacks it, so that members can be compared
// across time.
func (s Status) MemberStatuses() []string {
	var job struct{ Members []struct{ Status string } }
	_ = json.Unmarshal([]byte(s.JSON), &job) // TryStatus has decoded it before.
	var statuses []string
	for _, member := range job.Members {
		statuses = append(statuses, member.Status)
	}
	return statuses
}

// TryStatus runs `gangctl status -json JOB`.
func (c *Cluster) TryStatus(job string) (Status, error) {
	c.t.Helper()
	result := c.TryGangctl("status", "-json", job)
	status := Status{JSON: result.Stdout}
	if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil {
		return status, fmt.Errorf("gangctl status exited with %d: %s%s: %w", result.Code, result.Stdout, result.Stderr, err)
	}
	return status, nil
}

// Status is TryStatus for a job that the controller knows.
func (c *Cluster) Status(job string) Status {
	c.t.Helper()
	status, err := c.TryStatus(job)
	require.NoError(c.t, err)
	return status
}

// WaitStatus waits for a status that meets a condition, and returns it.
func (c *Cluster) WaitStatus(job, what string, holds func(Status) bool) Status {
	c.t.Helper()
	var status Status
	c.Poll(fmt.Sprintf("job %s: %s", job, what), func() (err error) {
		if status, err = c.TryStatus(job); err == nil && !holds(status) {
			err = fmt.Errorf("its status is %s", status.JSON)
		}
		return err
	})
	return status
}

// WaitState waits until the job is in one of the states, and returns its status.
func (c *Cluster) WaitState(job string, states ...string) Status {
	c.t.Helper()
	return c.WaitStatus(job, fmt.Sprint("the state ", states), func(s Status) bool { return slices.Contains(states, s.State) })
}

// EndsAs waits for the end of a job, which must be in the given state, and returns its status.
func (c *Cluster) EndsAs(job, state string) Status {
	c.t.Helper()
	status := c.WaitState(job, "succeeded", "failed", "cancelled", "invalid")
	require.Equal(c.t, state, status.State, status.JSON)
	return status
}

// WaitAttempt waits until the given attempt of the job is running, and returns its status.
func (c *Cluster) WaitAttempt(job string, attempt int) Status {
	c.t.Helper()
	return c.WaitStatus(job, fmt.Sprintf("attempt %d to run", attempt), func(s Status) bool {
		return s.State == "running" && s.Attempt == attempt
	})
}

// WaitReason waits until the job is in a state with a reason that has some text, and returns its status.
func (c *Cluster) WaitReason(job, state, text string) Status {
	c.t.Helper()
	return c.WaitStatus(job, fmt.Sprintf("to be %s with %q in its reason", state, text), func(s Status) bool {
		return s.State == state && strings.Contains(s.Reason, text)
	})
}

// Statuses runs `gangctl status -json`, which lists the jobs.
func (c *Cluster) Statuses() []Status {
	c.t.Helper()
	var list []Status
	require.NoError(c.t, json.Unmarshal([]byte(c.Gangctl("status", "-json")), &list))
	return list
}
