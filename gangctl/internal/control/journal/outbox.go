package journal

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/report"
)

const (
	// batchBytes is how much JSON is sent or stored at a time, unless one entry is larger.
	batchBytes = 256 << 10
	// patience is the longest that a job's next step waits for its entries to be safe.
	patience = 5 * time.Second
	// gatherDelay is how long an idle sender lets further entries join the first.
	gatherDelay = time.Millisecond
	// The waits between the tries of something that fails.
	minRetry, maxRetry = 100 * time.Millisecond, 15 * time.Second
)

// Limits bound the backlog of each receiver.
type Limits struct {
	// StoredBytes is how much is kept in Nomad's variables, compressed. MemoryBytes is how much more JSON may
	// wait in the leader's memory. An entry beyond both is dropped.
	StoredBytes, MemoryBytes int
}

// DefaultLimits are those that the manual states.
var DefaultLimits = Limits{StoredBytes: 24 << 20, MemoryBytes: 32 << 20}

// receiver is where an outbox's entries go.
type receiver interface {
	// enabled reports whether there is anywhere to send to. Without, an outbox takes no entries, and only counts those that wait.
	enabled() bool
	// receive returns how many of the entries, from the first on, have been taken for good.
	receive(ctx context.Context, entries [][]byte) (taken int, err error)
}

// outbox passes entries to a receiver, in order and at least once. One goroutine sends them, and another
// stores those that haven't been sent promptly, so that the next leader can. An entry is safe once it is
// either sent or stored.
type outbox struct {
	name     string
	receiver receiver
	store    *pageStore
	limits   Limits
	log      hclog.Logger

	mutex sync.Mutex
	// changed is closed, and replaced, when any of the following changes.
	changed chan struct{}
	// The entries of this term are numbered from 1, and sent <= safe <= added. awaited is the highest number
	// that somebody waits for.
	added, safe, sent, awaited uint64
	// unsafe has the entries after safe, and unsafeBytes their size.
	unsafe      [][]byte
	unsafeBytes int
	// inherited has the pages of earlier terms, which are sent first, and own has those of this term.
	inherited, own []*backlogPage
	storedBytes    int
	// listed says that inherited has been read. unlistable says that this has failed for so long that those pages
	// have lost their turn.
	listed, unlistable bool
	// stalled says that a wait for an entry has run out, and that none has become safe since.
	stalled bool

	dropped           int
	errSend, errStore error
	// unreadable has the error of each page that is left alone, by its path.
	unreadable map[string]error
}

// backlogPage is a stored page, with how many of its entries have been sent.
type backlogPage struct {
	*page
	// after is the number of the entry before its first, for a page of this term.
	after uint64
	taken int
}

func (p *backlogPage) allSent() bool { return p.taken == p.count }

func newOutbox(name string, to receiver, o Options) *outbox {
	return &outbox{
		name: name, receiver: to, store: newPageStore(o.Variables, o.Namespace, name), limits: o.Limits,
		log: o.Log.With("journal", name), changed: make(chan struct{}),
	}
}

// update changes the outbox, and wakes all who wait for that.
func (o *outbox) update(change func()) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	change()
	close(o.changed)
	o.changed = make(chan struct{})
}

// check calls a function that reads the outbox.
func (o *outbox) check(holds func() bool) bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return holds()
}

// until waits for a condition on the outbox, for some time at most, and reports whether it holds.
func (o *outbox) until(ctx context.Context, limit time.Duration, holds func() bool) bool {
	timeout := time.After(limit)
	for {
		o.mutex.Lock()
		done, changed := holds(), o.changed
		o.mutex.Unlock()
		if done {
			return true
		}
		select {
		case <-changed:
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// add never blocks. It returns the number of the latest entry.
func (o *outbox) add(entry any) (number uint64) {
	if !o.receiver.enabled() {
		return 0
	}
	line := encode(entry)
	o.update(func() {
		if o.unsafeBytes+len(line) > o.limits.MemoryBytes {
			o.countDropped()
		} else {
			o.unsafe, o.unsafeBytes, o.added = append(o.unsafe, line), o.unsafeBytes+len(line), o.added+1
		}
		number = o.added
	})
	return number
}

// countDropped logs the first drop, and then each time that their number has doubled.
func (o *outbox) countDropped() {
	o.dropped++
	if o.dropped&(o.dropped-1) == 0 {
		o.log.Error("the journal's backlog is full, so entries are dropped", "dropped", o.dropped)
	}
}

func (o *outbox) lastAdded() uint64 {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.added
}

func (o *outbox) full() bool { return o.storedBytes >= o.limits.StoredBytes }

// await waits until an entry is safe, and reports whether it is. It doesn't wait while the outbox is full, nor
// a second time while nothing can be stored.
func (o *outbox) await(ctx context.Context, number uint64) bool {
	isSafe := func() bool { return o.safe >= number }
	if o.check(isSafe) {
		return true
	}
	o.update(func() { o.awaited = max(o.awaited, number) })
	if !o.until(ctx, patience, func() bool { return isSafe() || o.stalled || o.full() }) && ctx.Err() == nil {
		o.update(func() { o.stalled = true })
	}
	return o.check(isSafe)
}

// mayYetKeep reports whether an entry that isn't safe has room, and a receiver, to become so.
func (o *outbox) mayYetKeep(number uint64) bool {
	return o.receiver.enabled() && o.check(func() bool { return o.safe < number && !o.full() })
}

// markSafe takes the entries up to a number out of memory.
func (o *outbox) markSafe(number uint64) {
	for ; o.safe < number; o.safe++ {
		o.unsafeBytes -= len(o.unsafe[0])
		o.unsafe[0], o.unsafe, o.stalled = nil, o.unsafe[1:], false
	}
}

// unsafeBatch returns the oldest entries that are only in memory.
func (o *outbox) unsafeBatch() [][]byte {
	count := 0
	for size := 0; count < len(o.unsafe) && size < batchBytes; count++ {
		size += len(o.unsafe[count])
	}
	return slices.Clone(o.unsafe[:count])
}

func (o *outbox) backlog() int {
	count := int(o.added - o.sent)
	for _, p := range o.inherited {
		count += p.count - p.taken
	}
	return count
}

// keepTrying repeats a step while the receiver is enabled, and keeps its last error in *problem.
func (o *outbox) keepTrying(ctx context.Context, what string, problem *error, step func(context.Context) error) {
	for wait := time.Duration(0); ctx.Err() == nil; {
		if !o.receiver.enabled() {
			backoff.Sleep(ctx, time.Second)
			continue
		}
		err := step(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil || wait > 0 {
			o.update(func() { *problem = err })
		}
		switch {
		case err != nil:
			if wait == 0 {
				o.log.Warn("could not "+what+" the journal's entries, and will keep trying", "error", err)
			}
			wait = backoff.Longer(wait, minRetry, maxRetry)
			backoff.Sleep(ctx, wait)
		case wait > 0:
			o.log.Info("can " + what + " the journal's entries again")
			wait = 0
		}
	}
}

// keepSending sends entries until the context ends.
func (o *outbox) keepSending(ctx context.Context) { o.keepTrying(ctx, "send", &o.errSend, o.sendNext) }

// sendNext sends the oldest entries, once there are any.
func (o *outbox) sendNext(ctx context.Context) error {
	var entries [][]byte
	var stored backlogPage
	var inherited *backlogPage
	var sent uint64
	waits := func(p *backlogPage) bool { return !p.allSent() }
	pick := func() bool {
		entries, stored, inherited, sent = nil, backlogPage{}, nil, o.sent
		if i := slices.IndexFunc(o.inherited, waits); i >= 0 {
			stored, inherited = *o.inherited[i], o.inherited[i]
		} else if i := slices.IndexFunc(o.own, waits); i >= 0 {
			stored = *o.own[i]
		} else if o.listed || o.unlistable {
			entries = o.unsafeBatch()
		}
		return stored.page != nil || len(entries) > 0
	}
	if !o.check(pick) {
		// The first entry of a cycle wakes the sender, and the others are about to follow.
		if !o.until(ctx, time.Minute, pick) || !backoff.Sleep(ctx, gatherDelay) || !o.check(pick) {
			return nil
		}
	}
	if stored.page != nil {
		all, err := stored.entries()
		if err != nil {
			return err
		}
		entries = all[stored.taken:]
	}
	taken, err := o.receiver.receive(ctx, entries)
	o.update(func() {
		if inherited != nil {
			inherited.taken += taken
		} else {
			o.markSent(sent + uint64(taken))
		}
	})
	return err
}

// markSent notes that this term's entries up to a number have been sent.
func (o *outbox) markSent(number uint64) {
	o.sent = number
	o.markSafe(number)
	for _, p := range o.own {
		p.taken = min(p.count, int(max(number, p.after)-p.after))
	}
}

// health describes the outbox, and says what is wrong with it.
func (o *outbox) health() (state report.JournalOutbox, problems []string) {
	enabled := o.receiver.enabled()
	o.mutex.Lock()
	defer o.mutex.Unlock()
	state = report.JournalOutbox{Name: o.name, Dropped: o.dropped}
	problem := func(format string, args ...any) {
		problems = append(problems, o.name+": "+fmt.Sprintf(format, args...))
	}
	if o.dropped > 0 {
		problem("%s dropped since this controller came to lead", report.Count(o.dropped, "entry was", "entries were"))
	}
	state.Backlog, state.Fill = o.backlog(), min(1, float64(o.storedBytes)/float64(o.limits.StoredBytes))
	if !enabled {
		if state.Backlog > 0 {
			problem("entries wait for a receiver that the config no longer has: put it back, or delete the variables below %s and restart the controller", o.store.prefix)
		}
		return state, problems
	}
	state.Failing = o.errSend != nil || o.errStore != nil || len(o.unreadable) > 0
	if o.errSend != nil {
		problem("entries wait: %v", o.errSend)
	}
	if o.errStore != nil {
		problem("the backlog can't be kept in Nomad: %v", o.errStore)
	}
	if o.full() {
		problem("the backlog in Nomad is full, so further entries wait only in memory")
	}
	if len(o.unreadable) > 0 {
		problem("%s below %s can't be read, and the log says which; nothing of that is deleted", report.Count(len(o.unreadable), "variable", "variables"), o.store.prefix)
	}
	return state, problems
}
