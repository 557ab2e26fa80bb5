// Package history_test shows the history as users and operators see it, on SQLite and on PostgreSQL.
package history_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// run has what these tests read of "gangctl history -json".
type run struct {
	ID, Run, User, Queue, State string
	Command                     []string
	Booked                      float64 `json:"booked_gpu_hours"`
	Attempt                     int
	RunSeconds                  float64 `json:"run_seconds"`
	Members                     []struct{ Rank int }
	FailedIndexes               string `json:"failed_indexes"`
	Bookings                    []struct {
		Attempt, Rank      int
		Cause, Node, Queue string
		From, Until        time.Time
		ExitCode           int `json:"exit_code"`
		GPUs               []struct {
			Model string
			Milli int
		}
	}
}

func decode[T any](c *harness.Cluster, args ...string) (answer T) {
	c.T().Helper()
	out := c.Gangctl(append(args, "-json")...)
	require.NoError(c.T(), json.Unmarshal([]byte(out), &answer), out)
	return answer
}

func listed(c *harness.Cluster, filter ...string) (ids []string) {
	c.T().Helper()
	for _, r := range decode[[]run](c, append([]string{"history"}, filter...)...) {
		ids = append(ids, r.ID)
	}
	return ids
}

// submit returns the new job's ID. The job has no restarts unless the arguments give it some.
func submit(c *harness.Cluster, args ...string) string {
	c.T().Helper()
	if !slices.Contains(args, "-retries") {
		args = append([]string{"-retries", "0"}, args...)
	}
	return strings.TrimSpace(c.Gangctl(append([]string{"submit", "-memory", "64", "-cpu", "50"}, args...)...))
}

func rerun(c *harness.Cluster, args ...string) string {
	c.T().Helper()
	return strings.TrimSpace(c.Gangctl(append([]string{"rerun"}, args...)...))
}

// recorded waits until the history has the end of a job's newest run, and returns that.
func recorded(c *harness.Cluster, id string) run {
	c.T().Helper()
	return awaitRun(c, id, "the end", func(r run) bool { return r.State != "running" })
}

// ranks returns those of a run's bookings, in ascending order.
func (r run) ranks() (ranks []int) {
	for _, b := range r.Bookings {
		ranks = append(ranks, b.Rank)
	}
	return slices.Sorted(slices.Values(ranks))
}

// awaitRun waits until what the history has of a job's newest run meets a condition.
func awaitRun(c *harness.Cluster, id, what string, holds func(run) bool) (r run) {
	c.T().Helper()
	c.Poll("the history to have "+what+" of "+id, func() error {
		r = run{}
		result := c.TryGangctl("history", "-json", id)
		if json.Unmarshal([]byte(result.Stdout), &r) != nil || !holds(r) {
			return fmt.Errorf("%+v", result)
		}
		return nil
	})
	return r
}

// refusal returns the message of a command that must fail, and print nothing else.
func refusal(c *harness.Cluster, args ...string) string {
	c.T().Helper()
	result := c.TryGangctl(args...)
	require.Equal(c.T(), harness.Result{Code: 1, Stderr: result.Stderr}, result, args)
	return result.Stderr
}

// words returns a text with single spaces between its words.
func words(text string) string { return strings.Join(strings.Fields(text), " ") }

// rows returns each row of a CSV text by column.
func rows(c *harness.Cluster, text string) (rows []map[string]string) {
	c.T().Helper()
	lines, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	require.NoError(c.T(), err)
	for _, cells := range lines[1:] {
		row := map[string]string{}
		for i, column := range lines[0] {
			row[column] = cells[i]
		}
		rows = append(rows, row)
	}
	return rows
}

// awaitDoctor waits until what doctor says of the history matches a pattern, and returns it. Each finding is a line "LEVEL: MESSAGE".
func awaitDoctor(c *harness.Cluster, pattern string) (said string) {
	c.T().Helper()
	c.Poll("doctor to say "+pattern, func() error {
		var findings []struct{ Level, Check, Message string }
		err := json.Unmarshal([]byte(c.TryGangctl("doctor", "-json").Stdout), &findings)
		said = ""
		for _, f := range findings {
			if f.Check == "history" {
				said += f.Level + ": " + f.Message + "\n"
			}
		}
		if err == nil && !regexp.MustCompile(pattern).MatchString(said) {
			err = fmt.Errorf("it says %q", said)
		}
		return err
	})
	return said
}

// runThrough has a job run, fail and be collected while the database fails with some words. After mend, the history must
// have all of the job, once. It returns what doctor said meanwhile.
func runThrough(c *harness.Cluster, failure string, meanwhile func(id string), mend func()) (said string) {
	t := c.T()
	t.Helper()
	id := submit(c, "-gpus", "0.5", "sh", "-c", "sleep 1; echo last words; exit 7")
	require.Equal(t, 7, c.TryGangctl("wait", id).Code)
	said = awaitDoctor(c, `(?s)warning: [1-9]\d* entr(y waits|ies wait).*warning: The history's database fails: .*`+failure)
	c.Collect(id)
	require.Equal(t, 7, c.TryGangctl("wait", id).Code, "the outcome needs no database")
	meanwhile(id)

	mend()
	r := recorded(c, id)
	require.Len(t, r.Bookings, 1)
	require.Equal(t, 7, r.Bookings[0].ExitCode)
	require.InDelta(t, r.Bookings[0].Until.Sub(r.Bookings[0].From).Hours()/2, r.Booked, 1e-9)
	require.Equal(t, 1, strings.Count(strings.Join(listed(c), " "), id))
	require.Positive(t, r.Booked)
	awaitDoctor(c, "^ok: ")
	return said
}
