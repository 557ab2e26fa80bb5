package proxy

import (
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/jobspec"
)

// followed is what the proxy remembers of an evaluation of a held job. It can answer without, but Nomad collects
// evaluations, and purges them with their jobs.
type followed struct {
	trigger string
	job     jobspec.Key
	// index is the Raft index of the change, and since is when the proxy first saw the evaluation.
	index uint64
	since time.Time
	// fingerprint is that of the job at the first read, and parent says that it runs as derived jobs.
	fingerprint string
	parent      bool
	// failure is set for a change that is known to have come to nothing.
	failure string
	// placed says that the job had left the queue at the last read.
	placed bool
	// prints says that the caller reads the allocations too, as only the nomad command does. That prints each new
	// status, whatever its text. told is the last text, toldAt its time, and toldOf the state and the position in it.
	prints       bool
	told, toldOf string
	toldAt       time.Time
}

// follow remembers an evaluation that the caller is about to read.
func (c *call) follow(id string, job jobspec.Key, trigger string, index uint64, parent bool) {
	if id != "" {
		c.followed.Add(id, followed{trigger: trigger, job: job, index: index, since: time.Now(), parent: parent})
	}
}

// patiently makes a handler try again while Nomad is down or has no leader, since the nomad command gives up at
// the first error, after a wait of perhaps days.
func patiently(serve handler) handler {
	return func(c *call, id string) (*answer, error) {
		for began := time.Now(); ; {
			a, err := serve(c, id)
			// An evaluation has a fingerprint once somebody has read it.
			if f, _ := c.followed.Peek(id); f.fingerprint == "" && statusOf(err) == http.StatusForbidden {
				return a, err
			}
			if time.Since(began) >= tolerance(err) || !c.followed.Contains(id) || !backoff.Sleep(c.request.Context(), time.Second) {
				return a, err
			}
		}
	}
}

// tolerance returns how long an error may be taken to pass by itself.
func tolerance(err error) time.Duration {
	switch status := statusOf(err); {
	case err == nil:
	case status == 0, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return 2 * time.Minute
	case status == http.StatusForbidden:
		// A server that has just started refuses every token until it has read its log.
		return 10 * time.Second
	}
	return 0
}

// status returns the status of an evaluation that goes on. For the nomad command that is the reason.
func (f *followed) status(r result) string {
	if !f.prints || time.Since(f.since) < quietAtFirst {
		return api.EvalStatusPending
	}
	if r.stage != f.toldOf || time.Since(f.toldAt) >= retellAfter && forQuoting(r.waiting) != f.told {
		f.told, f.toldOf, f.toldAt = forQuoting(r.waiting), r.stage, time.Now()
	}
	return f.told
}
