package config

import (
	"encoding/base64"
	"net/url"
	"strings"
	"time"
)

// JobWebhook is where to announce each job's start and end. It is off if URL is "".
type JobWebhook struct {
	URL string
	// Key signs each request.
	Key []byte
	// Timeout is for one request.
	Timeout time.Duration
}

func defaultJobWebhook() JobWebhook { return JobWebhook{Timeout: 10 * time.Second} }

// readJobWebhook never repeats the URL or the secret in an error.
func (c *Config) readJobWebhook(s *section) {
	const (
		// base64Prefix marks a secret in the form of Standard Webhooks.
		base64Prefix = "whsec_"
		leastBytes   = 16
	)
	w := &c.JobWebhook
	if get(s, "url", &w.URL) || !s.has("url") {
		if u, err := url.Parse(w.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			s.report("url", "a job_webhook needs a url that starts with http:// or https:// and a host")
		}
	}
	s.duration("timeout", time.Millisecond, &w.Timeout)

	var secret, file string
	hasSecret, hasFile := get(s, "secret", &secret), get(s, "secret_file", &file)
	if s.has("secret") == s.has("secret_file") {
		s.report("secret", "a job_webhook needs either a secret or a secret_file, to sign its requests with")
		return
	}
	if !hasSecret && !hasFile {
		return // get has said what is wrong with the value.
	}
	setting := "secret"
	if hasFile {
		setting = "secret_file"
		text, err := ReadSecret(file)
		if err != nil {
			s.report(setting, "secret_file: %v", err)
			return
		}
		secret = strings.TrimSpace(text)
	}
	w.Key = []byte(secret)
	if encoded, isEncoded := strings.CutPrefix(secret, base64Prefix); isEncoded {
		var err error
		if w.Key, err = base64.StdEncoding.DecodeString(encoded); err != nil {
			s.report(setting, "%s: what follows %s must be base64", setting, base64Prefix)
			return
		}
	}
	if len(w.Key) < leastBytes {
		s.report(setting, "%s: the secret has %d bytes, and needs at least %d", setting, len(w.Key), leastBytes)
	}
}
