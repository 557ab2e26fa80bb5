// Package leader elects one controller with a Nomad variable lock.
package leader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

const (
	// Nomad frees a lock that is not renewed after twice its TTL plus its delay, which is 21 s. A
	// leader stops writing after lease, well before that.
	lockTTL    = "10s"
	lockDelay  = "1s"
	lease      = 15 * time.Second
	renewEvery = 3 * time.Second
	// minRequestInterval is the least time between two requests for the lock, whatever Nomad answers.
	minRequestInterval = 250 * time.Millisecond
)

// Candidate stands for election.
type Candidate struct {
	API *api.Client
	// Namespace holds the lock. Address is the URL that this candidate publishes while it leads.
	Namespace, Address string
	Log                hclog.Logger
}

// Term is the time for which one candidate holds the lock.
type Term struct {
	candidate Candidate
	lock      *api.Variable
	// renewed is when the last renewal that succeeded was sent.
	renewed atomic.Pointer[time.Time]
}

// Campaign waits for the lock. It fails only when the context ends.
func (c Candidate) Campaign(ctx context.Context) (*Term, error) {
	for wait := time.Duration(0); ctx.Err() == nil; {
		began := time.Now()
		term, err := c.tryAcquire(ctx)
		if term != nil {
			return term, nil
		}
		if err == nil || ctx.Err() != nil {
			wait = 0
			backoff.Sleep(ctx, minRequestInterval-time.Since(began))
			continue
		}
		wait = backoff.Longer(wait, minRequestInterval, 4*time.Second)
		c.Log.Error("could not take the lock", "namespace", c.Namespace, "variable", report.LeaderVariable, "error", err, "retry_in", wait)
		backoff.Sleep(ctx, wait)
	}
	return nil, ctx.Err()
}

// tryAcquire takes the lock. If another candidate has it, tryAcquire waits for the variable to change,
// and returns no term and no error. It waits with a blocking query, since each try is a write.
func (c Candidate) tryAcquire(ctx context.Context) (*Term, error) {
	const longestWait = time.Minute
	ctx, cancel := context.WithTimeout(ctx, longestWait+lease)
	defer cancel()
	shortCtx, cancelShort := context.WithTimeout(ctx, lease/2)
	defer cancelShort()
	variables, query := c.API.Variables(), &api.QueryOptions{Namespace: c.Namespace, WaitTime: longestWait}
	before, _, err := variables.Peek(report.LeaderVariable, query.WithContext(shortCtx))
	if err != nil {
		return nil, err
	}
	sent := time.Now()
	lock, _, err := variables.AcquireLock(&api.Variable{
		Namespace: c.Namespace, Path: report.LeaderVariable, Items: api.VariableItems{report.LeaderAddressItem: c.Address},
		Lock: &api.VariableLock{TTL: lockTTL, LockDelay: lockDelay},
	}, c.options(shortCtx))
	if err == nil {
		term := &Term{candidate: c, lock: lock}
		term.renewed.Store(&sent)
		c.warnIfReplaced(before)
		return term, nil
	}
	// Taking a lock creates its variable. So a 404 here means that the namespace or the route doesn't
	// exist.
	if !isLockUnavailable(err) || nomad.HTTPStatus(err) == http.StatusNotFound {
		return nil, err
	}
	for before != nil {
		asked := time.Now()
		now, meta, err := variables.Peek(report.LeaderVariable, query.WithContext(ctx))
		if err != nil || now == nil || now.ModifyIndex != before.ModifyIndex || time.Since(sent) > longestWait/2 {
			return nil, err
		}
		query.WaitIndex, query.WaitTime = meta.LastIndex, longestWait-time.Since(sent)
		if !backoff.Sleep(ctx, minRequestInterval-time.Since(asked)) {
			break
		}
	}
	return nil, nil
}

// warnIfReplaced logs that the lock's variable had something other than a controller's address. The
// values stay out of the log, since somebody may have put a secret there by mistake.
func (c Candidate) warnIfReplaced(before *api.Variable) {
	if before == nil || len(before.Items) == 0 || len(before.Items) == 1 && report.IsAddress(before.Items[report.LeaderAddressItem]) {
		return
	}
	c.Log.Warn("the lock's variable held something other than an address, which is replaced",
		"variable", report.LeaderVariable, "items", slices.Sorted(maps.Keys(before.Items)))
}

func (c Candidate) options(ctx context.Context) *api.WriteOptions {
	return (&api.WriteOptions{Namespace: c.Namespace}).WithContext(ctx)
}

// isLockUnavailable reports whether Nomad refused a request because the lock is not the caller's.
func isLockUnavailable(err error) bool {
	status := nomad.HTTPStatus(err)
	return errors.Is(err, api.ErrLockConflict) || status == http.StatusConflict || status == http.StatusNotFound
}

// Check fails unless the lock is certain to be held. Call it before each write.
func (t *Term) Check() error {
	// The time is measured on both clocks, since the monotonic one may stand still while a machine is
	// suspended.
	renewed := *t.renewed.Load()
	if renewed.IsZero() {
		return errors.New("this controller no longer leads")
	}
	if since := max(time.Since(renewed), time.Since(renewed.Round(0))); since > lease {
		return fmt.Errorf("this controller may no longer lead: its lock was last renewed %s ago", since.Round(time.Second))
	}
	return nil
}

// KeepRenewing renews the lock until Nomad says that it is lost, or the context ends. While Nomad can't
// be reached nobody else can take the lock either, so that ends no term.
func (t *Term) KeepRenewing(ctx context.Context) {
	for backoff.Sleep(ctx, renewEvery) {
		sent := time.Now()
		request, cancel := context.WithTimeout(ctx, renewEvery)
		_, _, err := t.candidate.API.Variables().RenewLock(t.lock, t.candidate.options(request))
		cancel()
		switch {
		case err == nil:
			t.renewed.Store(&sent)
		case isLockUnavailable(err):
			t.renewed.Store(&time.Time{})
			if err := t.stopLostLockTimer(ctx); err != nil {
				t.candidate.Log.Warn("could not stop the timer of a lost lock", "error", err)
			}
			return
		case ctx.Err() == nil:
			t.candidate.Log.Warn("could not renew the lock", "error", err)
		}
	}
}

// stopLostLockTimer stops Nomad's timer for a lock that was lost before its TTL was over. When a timer
// runs out, Nomad releases whoever holds the variable by then. That holder's timer then releases the
// next holder, and so on. Nomad keeps timers by lock ID, so releasing any variable under this ID stops
// the timer.
func (t *Term) stopLostLockTimer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	variables, options := t.candidate.API.Variables(), t.candidate.options(ctx)
	scratch := &api.Variable{Namespace: t.lock.Namespace, Path: "caravan/lost-lock", Lock: t.lock.Lock}
	if _, _, err := variables.AcquireLock(scratch, options); err != nil {
		return err
	}
	if _, _, err := variables.ReleaseLock(scratch, options); err != nil {
		return err
	}
	_, err := variables.Delete(scratch.Path, options)
	return err
}

// Resign frees the lock, so that another controller can lead at once.
func (t *Term) Resign(ctx context.Context) error {
	t.renewed.Store(&time.Time{})
	lock := &api.Variable{Namespace: t.lock.Namespace, Path: report.LeaderVariable, Lock: t.lock.Lock}
	if _, _, err := t.candidate.API.Variables().ReleaseLock(lock, t.candidate.options(ctx)); err != nil && !isLockUnavailable(err) {
		return fmt.Errorf("release the lock: %w", err)
	}
	return nil
}
