// Package webhooks tells a webhook what waiting gangs lack, so that it can add nodes, and another one
// what becomes of each job.
package webhooks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

const (
	minInterval = time.Second
	maxInterval = time.Minute
)

// Message is the body of each request: all that is lacking now, not what has changed.
type Message struct {
	Version int    `json:"version"`
	Gangs   []Gang `json:"gangs"`
}

// Gang is a waiting gang.
type Gang struct {
	ID        string       `json:"id"`
	Namespace string       `json:"namespace"`
	Lacks     []sched.Lack `json:"lacks"`
}

// Notifier posts a Message whenever it differs from the last one.
type Notifier struct {
	log     hclog.Logger
	http    *http.Client
	changed chan struct{}

	mutex   sync.Mutex
	webhook config.Webhook
	lacks   func() map[jobspec.Key][]sched.Lack
}

// New returns a notifier that does nothing until it is configured and run.
func New(log hclog.Logger) *Notifier {
	return &Notifier{log: log, http: newClient(), changed: make(chan struct{}, 1)}
}

// Configure sets where to post.
func (n *Notifier) Configure(webhook config.Webhook) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.webhook = webhook
}

// Lacking says how to find out what is lacking now. It doesn't block, and lacks is called only if there is a webhook.
func (n *Notifier) Lacking(lacks func() map[jobspec.Key][]sched.Lack) {
	n.mutex.Lock()
	n.lacks = lacks
	n.mutex.Unlock()
	select {
	case n.changed <- struct{}{}:
	default:
	}
}

// Run posts messages until the context ends. A retry sends what is lacking at that time. If that
// differs from the message that failed, the count of tries starts again.
func (n *Notifier) Run(ctx context.Context) {
	var last []byte
	var lastURL string
	// failures counts the failed tries of the last message. It is 0 unless a retry is due.
	for failures, wait := 0, time.Duration(0); ; {
		if failures == 0 {
			select {
			case <-n.changed:
			case <-ctx.Done():
				return
			}
		}
		began := time.Now()
		webhook, body := n.message()
		same := webhook.URL == lastURL && bytes.Equal(body, last)
		if !same {
			last, lastURL, failures = body, webhook.URL, 0
		}
		if webhook.URL == "" || same && failures == 0 {
			// On a large cluster a message takes long to work out, and the next cycle is never far.
			backoff.Sleep(ctx, 4*time.Since(began))
			continue
		}
		if err := post(ctx, n.http, webhook.URL, webhook.Timeout, body, nil); err == nil || ctx.Err() != nil {
			failures, wait = 0, minInterval
		} else {
			n.log.Warn("the webhook failed", "error", err, "try", failures+1, "tries", webhook.Retries+1)
			wait = backoff.Longer(wait, minInterval, maxInterval)
			failures++
			if failures > webhook.Retries {
				failures = 0
			}
		}
		if !backoff.Sleep(ctx, wait) {
			return
		}
	}
}

func (n *Notifier) message() (config.Webhook, []byte) {
	n.mutex.Lock()
	webhook, lacks := n.webhook, n.lacks
	n.mutex.Unlock()
	if webhook.URL == "" {
		return webhook, nil
	}
	message := Message{Version: 1, Gangs: []Gang{}}
	for key, lacking := range lacks() {
		message.Gangs = append(message.Gangs, Gang{ID: key.ID, Namespace: key.Namespace, Lacks: lacking})
	}
	slices.SortFunc(message.Gangs, func(a, b Gang) int { return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID)) })
	body, _ := json.Marshal(message) // Strings, numbers and lists of them always encode.
	return webhook, body
}
