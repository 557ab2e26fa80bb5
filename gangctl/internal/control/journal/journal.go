// Package journal gets every run, attempt and member from the control loop into the history, and each job's
// events to the job webhook.
//
// The loop shows it the jobs that have changed, and it turns the differences into entries. Those go into an outbox
// for each receiver, which keeps its backlog in Nomad's variables. Before a record moves past an attempt or a run, that
// job's next step waits until the entries are sent or stored. So at any moment a new leader either finds an entry, or
// finds the facts to make it again. IDs and revisions follow from the facts, so an entry that comes twice counts once.
//
// Start at look.go, which compares one job with what has been entered about it (tracked.go). runs.go, members.go and
// events.go make the entries. outbox.go passes them on, and settle.go mends what no entry could.
package journal

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// Options say where a journal is kept, and where its entries go.
type Options struct {
	Variables Variables
	// Namespace is the state namespace.
	Namespace string
	Logs      Logs
	// History and Webhook may be nil.
	History history.Writer
	Webhook Webhook
	// Limits is DefaultLimits if it is zero.
	Limits Limits
	Log    hclog.Logger
}

// Journal serves one term of leadership. It is safe for concurrent use, but only the loop's goroutine may call
// the methods that take a state. Those make no call to anything, and never wait for one.
type Journal struct {
	log      hclog.Logger
	began    time.Time
	database database
	// output has the failed members whose output is still to be read.
	history, output, webhook *outbox
	outputReader             *outputReader
	cursors                  cursorStore

	// mutex guards tracker.
	mutex   sync.Mutex
	tracker tracker
}

// New returns a journal that has read nothing yet.
func New(o Options) *Journal {
	o.Limits = cmp.Or(o.Limits, DefaultLimits)
	j := &Journal{
		log: o.Log, began: time.Now(), database: database{o.History},
		cursors: cursorStore{variables: o.Variables, variable: nomad.Variable{Namespace: o.Namespace, Path: cursorPath, Item: variableItem}},
		tracker: tracker{jobs: map[jobspec.Key]*trackedJob{}, busySince: map[jobspec.Key]cursor{}, begun: make(chan struct{})},
	}
	j.history, j.webhook = newOutbox("history", j.database, o), newOutbox("webhook", webhookReceiver{o.Webhook}, o)
	j.outputReader = &outputReader{logs: o.Logs, history: j.history, log: o.Log}
	j.output = newOutbox("output", j.outputReader, o)
	return j
}

func (j *Journal) outboxes() []*outbox { return []*outbox{j.history, j.output, j.webhook} }

// Load reads how far the last leader has come. It comes before Run and Observe. If it fails the journal still
// works, and repeats more.
func (j *Journal) Load(ctx context.Context) error {
	err := j.cursors.load(ctx)
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.tracker.inherited, j.tracker.reached = j.cursors.stored, j.cursors.stored
	if err == nil && j.cursors.index == 0 {
		j.tracker.announceFrom = j.began.Add(-firstEventsAge)
	}
	return err
}

// Run sends and stores entries until the context ends.
func (j *Journal) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, o := range j.outboxes() {
		running.Go(func() { o.keepSending(ctx) })
		running.Go(func() { o.keepStoring(ctx) })
	}
	running.Go(func() { j.keepSettling(ctx) })
	for earlier := (cursor{}); backoff.Sleep(ctx, cursorInterval); earlier = j.entered() {
		if err := j.saveCursor(ctx, earlier); err != nil && ctx.Err() == nil {
			j.log.Debug("could not save the journal's cursor", "error", err)
		}
	}
}

func (j *Journal) entered() cursor {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.tracker.entered
}

// saveCursor stores how far the journal had come earlier, if it has entered anything since the last save and that is safe.
func (j *Journal) saveCursor(ctx context.Context, earlier cursor) error {
	j.mutex.Lock()
	seen, entered := j.tracker.seen, j.tracker.entered.min(earlier)
	all := receipt{history: j.history.lastAdded(), output: j.output.lastAdded(), webhook: j.webhook.lastAdded()}
	j.mutex.Unlock()
	if stored := j.cursors.stored; all == (receipt{}) || stored.covers(seen) || stored.covers(entered) || !j.await(ctx, all) {
		return nil
	}
	return j.cursors.save(ctx, entered)
}

// Close stores what is only in memory. Call it after Run has returned, while the lock is still held.
func (j *Journal) Close(ctx context.Context) error {
	var errs []error
	for _, o := range j.outboxes() {
		errs = append(errs, o.close(ctx))
	}
	return errors.Join(errs...)
}

// Observe enters what has changed about some jobs. The first call must have all jobs, and each call all that
// aren't idle. mirrorIndex is the Raft index up to which the state has Nomad's changes.
func (j *Journal) Observe(s *state.State, changed []*state.Job, mirrorIndex uint64) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	first := !j.tracker.hasBegun()
	j.tracker.endings = s.Endings
	// A parent comes before its derived jobs, which announce its start.
	for _, derived := range []bool{false, true} {
		for _, job := range changed {
			if (job.DerivedID != nil) == derived {
				j.observe(s, job, first)
			}
		}
	}
	j.tracker.advanceCursor(changed, mirrorIndex)
	if first {
		close(j.tracker.begun)
	}
}

func (j *Journal) observe(s *state.State, job *state.Job, first bool) *look {
	t := j.tracker.jobs[job.Key]
	if t == nil {
		t = &trackedJob{}
		j.tracker.jobs[job.Key] = t
	}
	l := &look{trackedJob: t, journal: j, now: s.Now, facts: job, parent: s.Parent(job), first: first}
	if first {
		l.known = j.tracker.inherited
	}
	l.observe()
	t.unreadable = s.UnreadableRecord(job.Key) != ""
	if !job.Managed && len(job.Allocs) == 0 && !t.unreadable && t.waiting == nil {
		delete(j.tracker.jobs, job.Key)
	}
	return l
}

// receipt has the number of an entry in each outbox.
type receipt struct{ history, output, webhook uint64 }

func (j *Journal) await(ctx context.Context, r receipt) bool {
	var safe [3]bool
	var waits sync.WaitGroup
	for i, number := range []uint64{r.history, r.output, r.webhook} {
		waits.Go(func() { safe[i] = j.outboxes()[i].await(ctx, number) })
	}
	waits.Wait()
	return safe == [3]bool{true, true, true}
}

// Wait returns once a job's entries are safe, at once if they needn't be or can't be, and after a few seconds at the
// latest. tooSoon says that they aren't safe, but may yet be. It may be called on any goroutine.
type Wait = func(context.Context) (tooSoon bool)

// NoWait is the Wait for no entries.
func NoWait(context.Context) bool { return false }

// BeforeSave enters what would be lost when a job's record is replaced by next, or is deleted if that is nil. The
// caller must call the Wait before it writes.
func (j *Journal) BeforeSave(s *state.State, job *state.Job, next *record.Record) Wait {
	r := job.Record
	if r == nil || next != nil && next.RunID() == r.RunID() && (next.Phase == r.Phase || next.Phase != record.Queued && next.Phase != record.Done) {
		return NoWait
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	l := j.observe(s, job, false)
	l.beforeSave(next)
	entries := l.receipt
	return func(ctx context.Context) bool {
		return !j.await(ctx, entries) &&
			(j.history.mayYetKeep(entries.history) || j.output.mayYetKeep(entries.output) || j.webhook.mayYetKeep(entries.webhook))
	}
}

// Sample takes the part of its GPUs that each allocation has used for some length of time, from 0 to 1, by its ID.
func (j *Journal) Sample(used map[string]float64, length time.Duration) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for _, t := range j.tracker.jobs {
		for _, m := range t.members {
			if part, known := used[m.entry.Allocation()]; known && !m.entry.Booked.IsZero() && m.entry.Released.IsZero() {
				m.busy = m.busy.withSample(part, length)
			}
		}
	}
}

// jobspecOf returns a run's jobspec, unless that is too large.
func (j *Journal) jobspecOf(run *trackedRun) string {
	if size := len(run.spec.Raw); size > maxJobspecBytes {
		j.log.Warn("a jobspec is too large for the history, so the job can't be rerun from there",
			"namespace", run.entry.Namespace, "job", run.entry.Job, "bytes", size, "limit", maxJobspecBytes)
		return ""
	}
	return string(run.spec.Raw)
}

// Health says what waits, and why.
func (j *Journal) Health() *report.JournalHealth {
	health := &report.JournalHealth{}
	var all []string
	for _, o := range j.outboxes() {
		outbox, problems := o.health()
		health.Backlog, health.Outboxes, all = health.Backlog+outbox.Backlog, append(health.Outboxes, outbox), append(all, problems...)
	}
	health.Problem = strings.Join(append(all, j.outputReader.problems()...), "; ")
	return health
}
