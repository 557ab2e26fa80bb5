//go:build chaos

package chaos_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/e2e/chaos/audit"
	"caravan/e2e/harness"
)

// claims keeps what Caravan says of jobs, for the audit to check.
type claims struct {
	c *harness.Cluster

	// asking is held for a round of questions, so that answers are noted in their order.
	asking sync.Mutex
	turn   int
	// collected has the jobs whose outcome was read after they had left the list.
	collected map[string]bool

	mutex sync.Mutex
	// reports has each job's outcomes, and its latest state.
	reports map[string][]audit.Report
}

// followClaims asks the controllers about some jobs, twice a second, until the test ends.
func followClaims(t *testing.T, c *harness.Cluster, jobs func() []string) *claims {
	k := &claims{c: c, collected: map[string]bool{}, reports: map[string][]audit.Report{}}
	var following sync.WaitGroup
	following.Go(func() {
		for ; len(c.Controllers) > 0 && t.Context().Err() == nil; time.Sleep(500 * time.Millisecond) {
			_ = k.refresh(jobs()) // Often no controller leads. The last round is checked.
		}
	})
	t.Cleanup(following.Wait)
	return k
}

// refresh reads the list of jobs, and asks for each of some jobs that is no longer in it.
func (k *claims) refresh(jobs []string) error {
	k.asking.Lock()
	defer k.asking.Unlock()
	var list []audit.Report
	if err := k.get("/v1/jobs", &list); err != nil {
		return err
	}
	listed := map[string]bool{}
	for _, report := range list {
		listed[report.ID], k.collected[report.ID] = true, false
		k.note(report)
	}
	for _, id := range jobs {
		if listed[id] || k.collected[id] {
			continue
		}
		report := audit.Report{ID: id, State: "unknown"}
		if err := k.get("/v1/job?namespace=default&id="+url.QueryEscape(id), &report); err != nil && !errors.Is(err, errUnknownJob) {
			return err
		}
		k.collected[id] = report.State.Ended()
		k.note(report)
	}
	return nil
}

var errUnknownJob = errors.New("the controller doesn't know the job")

// get turns to the next controller after one that fails.
func (k *claims) get(path string, answer any) error {
	request, err := http.NewRequest(http.MethodGet, k.c.Controllers[k.turn%len(k.c.Controllers)].Address+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("X-Nomad-Token", k.c.APIConfig().SecretID)
	response, err := (&http.Client{Timeout: 5 * time.Second}).Do(request)
	if err != nil {
		k.turn++
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return json.NewDecoder(response.Body).Decode(answer)
	case http.StatusNotFound:
		return errUnknownJob
	}
	k.turn++
	text, err := io.ReadAll(response.Body)
	return errors.Join(fmt.Errorf("%s: %s: %s", path, response.Status, text), err)
}

func (k *claims) note(report audit.Report) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	reports := slices.Clone(k.reports[report.ID])
	if last := len(reports) - 1; last >= 0 {
		if report.At = reports[last].At; report == reports[last] {
			return
		}
		if !reports[last].State.Ended() {
			reports = reports[:last]
		}
	}
	report.At = time.Now()
	k.reports[report.ID] = append(reports, report)
}

func (k *claims) all() map[string][]audit.Report {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return maps.Clone(k.reports)
}

var preemptionReason = regexp.MustCompile(`^(preempted|shrunk) for ([^ ,:]+)`)

// preemptions reads them from the controllers' logs, since no report names every one.
func (k *claims) preemptions(t *testing.T) (all []audit.Preemption) {
	for _, controller := range k.c.Controllers {
		log, err := os.ReadFile(controller.LogFile)
		require.NoError(t, err)
		for line := range strings.Lines(string(log)) {
			var entry struct {
				At          time.Time `json:"@timestamp"`
				Message     string    `json:"@message"`
				Job, Reason string
			}
			if json.Unmarshal([]byte(line), &entry) != nil || entry.Message != "job is stopping" && entry.Message != "job is shrinking" {
				continue
			}
			if match := preemptionReason.FindStringSubmatch(entry.Reason); match != nil {
				all = append(all, audit.Preemption{At: entry.At, Victim: entry.Job, For: match[2], Shrink: match[1] == "shrunk"})
			}
		}
	}
	slices.SortFunc(all, func(a, b audit.Preemption) int { return a.At.Compare(b.At) })
	return all
}
