// Package journal_test checks that what happens on real agents reaches the history and the job webhook.
package journal_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// run is a job as the history has it.
type run struct {
	Run, User, Queue, State, Reason string
	Command                         []string
	ExitCode                        int             `json:"exit_code"`
	FailedIndexes                   string          `json:"failed_indexes"`
	FailedMembers                   json.RawMessage `json:"failed_members"`
	Bookings                        []booking
}

func (r run) causes() (causes []string) {
	for _, b := range r.Bookings {
		causes = append(causes, b.Cause)
	}
	return causes
}

type booking struct {
	Job, Cause, Node string
	Attempt, Rank    int
	AllocID          string `json:"alloc_id"`
	GPUs             []struct {
		Model string
		Milli int
	}
	From, Until time.Time
	ExitCode    *int `json:"exit_code"`
}

// submit returns the new job's ID.
func submit(c *harness.Cluster, args ...string) string {
	c.T().Helper()
	return strings.TrimSpace(c.Gangctl(append([]string{"submit", "-memory", "64"}, args...)...))
}

// get asks the controller that was started last.
func get(c *harness.Cluster, route string, query url.Values) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, c.Controllers[len(c.Controllers)-1].Address+route+"?"+query.Encode(), nil)
	require.NoError(c.T(), err)
	request.Header.Set("X-Nomad-Token", c.OwnToken())
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}

// await waits for an answer that meets a condition.
func await[T any](c *harness.Cluster, what, route string, query url.Values, holds func(T) bool) (answer T) {
	c.T().Helper()
	c.Poll(what, func() error {
		body, err := get(c, route, query)
		if err != nil {
			return err
		}
		var fresh T
		require.NoError(c.T(), json.Unmarshal(body, &fresh))
		if answer = fresh; !holds(answer) {
			return errors.New(string(body))
		}
		return nil
	})
	return answer
}

func ofJob(id string) url.Values { return url.Values{"namespace": {"default"}, "id": {id}} }

// ended waits until the history has a job's end, and that of some bookings.
func ended(c *harness.Cluster, id string, bookings int) run {
	c.T().Helper()
	return await(c, "the end of "+id+" in the history", "/v1/history/job", ofJob(id), func(r run) bool {
		for _, b := range r.Bookings {
			if b.Until.IsZero() || b.Cause == "" {
				return false
			}
		}
		return r.State != "running" && len(r.Bookings) >= bookings
	})
}

// runs waits until the history has the start of the member of a job's attempt.
func runs(c *harness.Cluster, id string, attempt int) {
	c.T().Helper()
	await(c, "a start of "+id+" in the history", "/v1/history/job", ofJob(id), func(r run) bool {
		return slices.ContainsFunc(r.Bookings, func(b booking) bool { return b.Attempt == attempt && b.Until.IsZero() })
	})
}

type output struct {
	Rank           int
	Stdout, Stderr []byte
}

// keptOutput waits until the history has the output of so many members, each with a standard error.
func keptOutput(c *harness.Cluster, of run, members int, stderr string) []output {
	c.T().Helper()
	return await(c, "the output", "/v1/history/output", url.Values{"namespace": {"default"}, "run": {of.Run}}, func(all []output) bool {
		return len(all) == members && !slices.ContainsFunc(all, func(o output) bool { return string(o.Stderr) != stderr })
	})
}

type health struct {
	OK      bool
	Journal *struct {
		Backlog int
		Problem string
	}
}

// journalProblem waits until the last controller leads, and no entry waits.
func journalProblem(c *harness.Cluster) string {
	c.T().Helper()
	return await(c, "an empty backlog", "/v1/health", nil, func(h health) bool { return h.Journal != nil && h.Journal.Backlog == 0 }).Journal.Problem
}

// awaitProblem waits until the last controller tells of a problem of its journal, and is healthy all the same.
func awaitProblem(c *harness.Cluster, text string) {
	c.T().Helper()
	await(c, text, "/v1/health", nil, func(h health) bool { return h.OK && h.Journal != nil && strings.Contains(h.Journal.Problem, text) })
}
