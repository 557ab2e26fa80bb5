package journal

import (
	"context"
	"slices"
	"time"
)

// Flush waits until the database has the entries that were made so far, and reports whether it has. It gives up
// after some time, and at once while the database fails.
func (j *Journal) Flush(ctx context.Context, limit time.Duration) bool {
	o := j.history
	last := o.lastAdded()
	flushed := func() bool {
		return o.listed && o.sent >= last && !slices.ContainsFunc(o.inherited, func(p *backlogPage) bool { return !p.allSent() })
	}
	o.until(ctx, limit, func() bool { return flushed() || o.errSend != nil })
	return o.check(flushed)
}
