package webhooks

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"caravan/gangctl/internal/config"
)

// Jobs posts the events of jobs, signed as Standard Webhooks are. Its zero value is off, and it is safe for
// concurrent use. It implements journal.Webhook, and the journal does the retrying.
type Jobs struct {
	webhook atomic.Pointer[config.JobWebhook]
}

// Configure sets where to post from now on.
func (j *Jobs) Configure(webhook config.JobWebhook) { j.webhook.Store(&webhook) }

// Enabled reports whether there is a URL.
func (j *Jobs) Enabled() bool {
	webhook := j.webhook.Load()
	return webhook != nil && webhook.URL != ""
}

// Post sends one event.
func (j *Jobs) Post(ctx context.Context, id string, body []byte) error {
	webhook := j.webhook.Load()
	if webhook == nil || webhook.URL == "" {
		return errors.New("the config has no job_webhook")
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	return post(ctx, newClient(), webhook.URL, webhook.Timeout, body, http.Header{
		"Webhook-Id": {id}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {signature(webhook.Key, id, timestamp, body)},
	})
}

func signature(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
