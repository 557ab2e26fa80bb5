package journal_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const secret = "a secret of the test"

type event struct {
	ID, Type, Job, User, Cause, Parent string
	FailedIndexes                      string `json:"failed_indexes"`

	header http.Header
	body   []byte
}

// receiver is a job webhook that keeps the first copy of each event.
type receiver struct {
	// config is the block that names it.
	config string
	// hangs makes it answer no request.
	hangs atomic.Bool

	mutex  sync.Mutex
	events []event
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil || r.hangs.Load() {
			<-request.Context().Done()
			return
		}
		e := event{header: request.Header, body: body}
		assert.NoError(t, json.Unmarshal(body, &e))
		mac := hmac.New(sha256.New, []byte(secret))
		fmt.Fprintf(mac, "%s.%s.%s", e.ID, e.header.Get("Webhook-Timestamp"), body)
		assert.Equal(t, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)), e.header.Get("Webhook-Signature"))
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if !slices.ContainsFunc(r.events, func(earlier event) bool { return earlier.ID == e.ID }) {
			r.events = append(r.events, e)
		}
	}))
	t.Cleanup(server.Close)
	r.config = fmt.Sprintf("job_webhook {\nurl = %q\nsecret = %q\ntimeout = \"3s\"\n}\n", server.URL, secret)
	return r
}

// expect waits for the event of a job's end. All of its events must have the owner, and be the wanted ones, as in
// "started requeued:paused started succeeded". It returns the last.
func (r *receiver) expect(c *harness.Cluster, job, owner, want string) event {
	c.T().Helper()
	var events []event
	c.Eventually("the event of the end of "+job, func() bool {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		events = slices.DeleteFunc(slices.Clone(r.events), func(e event) bool { return e.Job != job })
		return slices.ContainsFunc(events, func(e event) bool {
			return slices.Contains([]string{"job.succeeded", "job.failed", "job.cancelled"}, e.Type)
		})
	})
	var told []string
	for _, e := range events {
		assert.Equal(c.T(), owner, e.User, e.Type)
		told = append(told, strings.TrimSuffix(strings.TrimPrefix(e.Type, "job.")+":"+e.Cause, ":"))
	}
	assert.Equal(c.T(), want, strings.Join(told, " "), job)
	return events[len(events)-1]
}

// checkAsTheManualDoes runs the manual's function on a request, and on a changed one.
func checkAsTheManualDoes(c *harness.Cluster, e event) {
	page, err := os.ReadFile(harness.Path("docs", "job-webhook.md"))
	require.NoError(c.T(), err)
	program := string(regexp.MustCompile("(?s)```python\n(.*?)```").FindSubmatch(page)[1]) + `
import sys
key, body = sys.argv[1].encode(), sys.argv[2].encode()
headers = dict(zip(["Webhook-Id", "Webhook-Timestamp", "Webhook-Signature"], sys.argv[3:]))
print(is_genuine(key, headers, body), is_genuine(key, headers, body + b" "), is_genuine(key, {}, body))`
	assert.Equal(c.T(), "True False False\n", c.Must(c.Command("python3", "-c", program, secret, string(e.body),
		e.header.Get("Webhook-Id"), e.header.Get("Webhook-Timestamp"), e.header.Get("Webhook-Signature"))))
}
