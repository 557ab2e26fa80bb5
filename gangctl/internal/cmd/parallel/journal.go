package parallel

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"

	"caravan/gangctl/internal/member/parallel/joblog"
	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

// journal is the job log of a run, and what earlier runs left in it.
type journal struct {
	log         *joblog.Log // Nil if nothing is logged.
	history     joblog.History
	retryFailed bool
	// restarted is set where an earlier attempt of this gang wrote the log.
	restarted bool

	skipped, skippedFailures atomic.Int64
}

func openJournal(o *options, env step.Env, c *console) (*journal, error) {
	path := o.joblog
	owner, inGang := ownerOf(o, env)
	j := &journal{retryFailed: o.resumeFailed || !o.resume, restarted: inGang && path != "" && owner.Continues(path)}
	resuming := o.resume || o.resumeFailed || j.restarted
	var err error
	switch {
	case path == "":
		return j, nil
	case o.dryRun && resuming:
		j.history, err = joblog.Read(path)
		return j, err
	case o.dryRun:
		return j, nil
	case path == "-":
		j.log, err = joblog.To(c.out)
		return j, err
	case resuming:
		j.log, j.history, err = joblog.Resume(path)
	case o.appendLog:
		// The entries that are there may be another command's, so this log is never resumed unasked.
		j.log, err = joblog.Append(path)
		return j, err
	default:
		j.log, err = joblog.Create(path)
	}
	if info, statErr := os.Lstat(path); err == nil && inGang && statErr == nil && info.Mode().IsRegular() {
		err = owner.Claim(path)
	}
	return j, err
}

func ownerOf(o *options, env step.Env) (joblog.Owner, bool) {
	attempt, err := strconv.Atoi(env.Get(gate.EnvAttempt))
	digest := sha256.New()
	fmt.Fprintf(digest, "%q", o.command)
	for _, source := range o.sources {
		fmt.Fprintf(digest, "%q%q", source.values, source.file)
	}
	return joblog.Owner{
		Job:     env.Get("NOMAD_NAMESPACE") + "/" + env.Get("NOMAD_JOB_ID"),
		Command: fmt.Sprintf("%x", digest.Sum(nil)),
		Attempt: attempt,
	}, err == nil
}

// skip reports whether an earlier run has dealt with a step.
func (j *journal) skip(seq int64) bool {
	succeeded := j.history.Succeeded(seq)
	if !succeeded && (j.retryFailed || !j.history.Logged(seq)) {
		return false
	}
	j.skipped.Add(1)
	if !succeeded {
		j.skippedFailures.Add(1)
	}
	return true
}

// carriedFailures are the failed steps of earlier attempts. Without them, a gang whose steps
// failed would be restarted, skip them, and succeed.
func (j *journal) carriedFailures() int64 {
	if !j.restarted {
		return 0
	}
	return j.skippedFailures.Load()
}

func (j *journal) close() error {
	if j.log == nil {
		return nil
	}
	return j.log.Close()
}
