package journal

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/nomad"
)

// This file is the side of an outbox that writes, finds and deletes its pages.

const (
	// storeDelay is how long entries may wait in memory, and awaitedDelay how long those that a job waits for do.
	// Meanwhile others join them, and a prompt receiver makes the write needless.
	storeDelay, awaitedDelay = 250 * time.Millisecond, 10 * time.Millisecond
	// listInterval is the time between two looks for pages whose writes have arrived late.
	listInterval = time.Minute
	// openPageBytes is the size up to which a page is written again with further entries.
	openPageBytes = 24 << 10
)

// keepStoring keeps Nomad's variables in step with the backlog, until the context ends.
func (o *outbox) keepStoring(ctx context.Context) {
	var listAt time.Time
	if !o.receiver.enabled() {
		// Pages may be left of a time when it was enabled.
		if err := o.list(ctx); err != nil && ctx.Err() == nil {
			o.log.Debug("could not count the entries that wait", "error", err)
		}
	}
	defer time.AfterFunc(patience, func() { o.update(func() { o.unlistable = o.errStore != nil }) }).Stop()
	o.keepTrying(ctx, "store", &o.errStore, func(ctx context.Context) error {
		if !time.Now().Before(listAt) {
			if err := o.list(ctx); err != nil {
				return err
			}
			listAt = time.Now().Add(listInterval)
		}
		if !o.until(ctx, time.Until(listAt), func() bool { return o.canStore() || len(o.sentPages()) > 0 }) {
			return nil
		}
		if o.until(ctx, storeDelay, func() bool { return o.canStore() && (o.awaited > o.safe || o.unsafeBytes >= batchBytes) }) {
			backoff.Sleep(ctx, awaitedDelay)
		}
		return errors.Join(o.storeNext(ctx), o.removeSent(ctx))
	})
}

func (o *outbox) canStore() bool { return o.listed && len(o.unsafe) > 0 && !o.full() }

// storeNext stores the oldest entries that are only in memory, in the last page if that has room.
func (o *outbox) storeNext(ctx context.Context) error {
	var entries [][]byte
	var last backlogPage
	next := &backlogPage{}
	if !o.check(func() bool {
		entries, next.after = o.unsafeBatch(), o.safe
		if len(o.own) > 0 {
			last = *o.own[len(o.own)-1]
		}
		return o.canStore()
	}) {
		return nil
	}
	var replacedIndex uint64
	if last.page != nil && len(last.data) < openPageBytes {
		earlier, err := last.entries()
		if err != nil {
			return err
		}
		waiting := earlier[last.taken:]
		if data := compress(slices.Concat(waiting, entries)); len(data) <= partBytes {
			next.page = &page{path: last.path, data: data, count: len(waiting) + len(entries)}
			next.after, replacedIndex = next.after-uint64(len(waiting)), last.indexes[0]
		}
	}
	if next.page == nil {
		next.page = &page{path: o.store.newPath(), data: compress(entries), count: len(entries)}
	}
	err := o.store.write(ctx, next.page, replacedIndex)
	if replacedIndex != 0 && errors.Is(err, nomad.ErrConflict) {
		// An earlier write that seemed to fail has arrived. This one has all that still waits of it.
		if _, replacedIndex, err = o.store.variables.ReadVariable(ctx, o.store.variable(next.path)); err == nil {
			err = o.store.write(ctx, next.page, replacedIndex)
		}
	}
	if err != nil {
		return err
	}
	o.update(func() {
		if last.page != nil && last.path == next.path {
			o.own, o.storedBytes = o.own[:len(o.own)-1], o.storedBytes-len(last.data)
		}
		o.own, o.storedBytes = append(o.own, next), o.storedBytes+len(next.data)
		o.markSafe(next.after + uint64(next.count))
		o.markSent(o.sent)
	})
	return nil
}

// sentPages returns the oldest of the pages that are no longer needed.
func (o *outbox) sentPages() (sent []*backlogPage) {
	for _, pages := range [][]*backlogPage{o.inherited, o.own} {
		for i := 0; i < len(pages) && pages[i].allSent() && len(sent) < nomad.MaxParallelCalls/2; i++ {
			sent = append(sent, pages[i])
		}
	}
	return sent
}

func (o *outbox) removeSent(ctx context.Context) error {
	o.mutex.Lock()
	sent := o.sentPages()
	o.mutex.Unlock()
	return nomad.ForEach(ctx, sent, func(ctx context.Context, p *backlogPage) error {
		if err := o.store.remove(ctx, p.page); err != nil {
			return err
		}
		isRemoved := func(other *backlogPage) bool { return other == p }
		o.update(func() {
			o.inherited, o.own = slices.DeleteFunc(o.inherited, isRemoved), slices.DeleteFunc(o.own, isRemoved)
			o.storedBytes -= len(p.data)
		})
		return nil
	})
}

// list takes over the pages of earlier terms, and deletes what is left of writes that seemed to fail.
func (o *outbox) list(ctx context.Context) error {
	paths, err := o.store.list(ctx)
	if err != nil {
		return err
	}
	known := map[string]bool{}
	o.mutex.Lock()
	for _, p := range slices.Concat(o.inherited, o.own) {
		known[p.path] = true
	}
	o.mutex.Unlock()
	var unread, leftovers []string
	for _, path := range paths {
		first, _, isLaterPart := strings.Cut(path, "~")
		_, hasFirst := slices.BinarySearch(paths, first)
		switch {
		case known[first]:
		case o.store.wroteInThisTerm(path) || !hasFirst:
			leftovers = append(leftovers, path)
		case !isLaterPart:
			unread = append(unread, path)
		}
	}
	type loaded struct {
		page *page
		err  error
	}
	all, err := nomad.Each(ctx, unread, func(ctx context.Context, path string) (loaded, error) {
		p, err := o.store.read(ctx, path)
		if errors.Is(err, errUnreadable) {
			return loaded{err: err}, nil
		}
		return loaded{page: p}, err
	})
	if err != nil {
		return err
	}
	o.update(func() {
		unreadable := map[string]error{}
		for i, l := range all {
			switch path := unread[i]; {
			case l.page != nil:
				o.inherited, o.storedBytes = append(o.inherited, &backlogPage{page: l.page}), o.storedBytes+len(l.page.data)
			case l.err == nil:
				leftovers = append(leftovers, path)
			default:
				if o.unreadable[path] == nil {
					o.log.Error("a page of the journal is left alone: upgrade this controller, or delete the variable", "error", l.err)
				}
				unreadable[path] = l.err
			}
		}
		o.listed, o.unreadable = true, unreadable
	})
	return nomad.ForEach(ctx, leftovers, o.store.removeLeftover)
}

// close stores what is still in memory, and deletes what has been sent. The outbox's goroutines must have ended.
func (o *outbox) close(ctx context.Context) error {
	for o.check(o.canStore) {
		if err := o.storeNext(ctx); err != nil {
			return err
		}
	}
	return o.removeSent(ctx)
}
