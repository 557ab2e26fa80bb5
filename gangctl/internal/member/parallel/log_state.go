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

// logState holds the open job log, and what earlier runs recorded in it.
type logState struct {
	log         *joblog.Log // Nil if nothing is logged.
	history     joblog.History
	retryFailed bool
	// restarted is set if an earlier attempt of this gang wrote the log.
	restarted bool

	skipped, skippedFailures atomic.Int64
}

func openLogState(o *Options, env step.Env, c *console) (*logState, error) {
	path := o.JobLog
	owner, inGang := ownerOf(o, env)
	s := &logState{retryFailed: o.ResumeFailed || !o.Resume, restarted: inGang && path != "" && owner.Continues(path)}
	resuming := o.Resume || o.ResumeFailed || s.restarted
	var err error
	switch {
	case path == "":
		return s, nil
	case o.DryRun && resuming:
		s.history, err = joblog.Read(path)
		return s, err
	case o.DryRun:
		return s, nil
	case path == "-":
		s.log, err = joblog.To(c.out)
		return s, err
	case resuming:
		s.log, s.history, err = joblog.Resume(path)
	case o.AppendLog:
		// The entries that are there may be another command's, so this log is never resumed unasked.
		s.log, err = joblog.Append(path)
		return s, err
	default:
		s.log, err = joblog.Create(path)
	}
	if info, statErr := os.Lstat(path); err == nil && inGang && statErr == nil && info.Mode().IsRegular() {
		err = owner.Claim(path)
	}
	return s, err
}

func ownerOf(o *Options, env step.Env) (joblog.Owner, bool) {
	attempt, err := strconv.Atoi(env.Get(gate.EnvAttempt))
	digest := sha256.New()
	fmt.Fprintf(digest, "%q", o.Command)
	for _, source := range o.Sources {
		fmt.Fprintf(digest, "%q%q", source.Values, source.File)
	}
	return joblog.Owner{
		Job:     env.Get("NOMAD_NAMESPACE") + "/" + env.Get("NOMAD_JOB_ID"),
		Command: fmt.Sprintf("%x", digest.Sum(nil)),
		Attempt: attempt,
	}, err == nil
}

// shouldSkip reports whether an earlier run makes it needless to run a step, and counts the steps for
// which it does.
func (s *logState) shouldSkip(seq int64) bool {
	succeeded := s.history.Succeeded(seq)
	if !succeeded && (s.retryFailed || !s.history.Logged(seq)) {
		return false
	}
	s.skipped.Add(1)
	if !succeeded {
		s.skippedFailures.Add(1)
	}
	return true
}

// failuresOfEarlierAttempts counts the skipped steps that failed in earlier attempts of this gang.
// They count as failures of this run. Otherwise a gang whose steps failed would restart, skip them,
// and succeed.
func (s *logState) failuresOfEarlierAttempts() int64 {
	if !s.restarted {
		return 0
	}
	return s.skippedFailures.Load()
}

func (s *logState) close() error {
	if s.log == nil {
		return nil
	}
	return s.log.Close()
}
