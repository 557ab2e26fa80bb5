package lab_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

const webhookSecret = "a secret that only the lab knows"

type event struct{ ID, Type, Job, User string }

// receiver takes the job webhook's requests. It fails the test if one isn't signed.
type receiver struct {
	url    string
	mutex  sync.Mutex
	events []event
}

func startReceiver(t *testing.T) *receiver {
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // The sender was killed.
		}
		mac := hmac.New(sha256.New, []byte(webhookSecret))
		fmt.Fprintf(mac, "%s.%s.%s", request.Header.Get("Webhook-Id"), request.Header.Get("Webhook-Timestamp"), body)
		assert.Equal(t, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)), request.Header.Get("Webhook-Signature"))
		var e event
		assert.NoError(t, json.Unmarshal(body, &e))
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if !slices.Contains(r.events, e) {
			r.events = append(r.events, e)
		}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) config() string {
	return fmt.Sprintf("job_webhook {\nurl = %q\nsecret = %q\n}\n", r.url, webhookSecret)
}

// story returns a job's events without repetitions, as in "alice started, alice failed".
func (r *receiver) story(job string) string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var story []string
	for _, e := range r.events {
		if e.Job == job {
			story = append(story, e.User+" "+strings.TrimPrefix(e.Type, "job."))
		}
	}
	return strings.Join(story, ", ")
}
