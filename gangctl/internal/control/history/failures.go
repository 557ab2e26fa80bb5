package history

import (
	"sync"
	"time"
)

// purpose is what a transaction is for. It is the verb of its errors.
type purpose string

const (
	checking purpose = "open"
	writing  purpose = "write"
	reading  purpose = "read"
)

// failureLifetime is how long a failure counts if nobody tries the same again, as on a former leader.
const failureLifetime = 5 * time.Minute

// failures has the last failure for each purpose. They are kept apart because a full database can be read, and
// a corrupt one can often be opened.
type failures struct {
	mutex sync.Mutex
	last  map[purpose]failure
}

type failure struct {
	err error
	at  time.Time
}

// note takes a nil error for a success.
func (f *failures) note(p purpose, err error, now time.Time) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.last == nil {
		f.last = map[purpose]failure{}
	}
	if err == nil && f.last[checking].err != nil {
		// The database is back, and what failed while it was away says nothing about it now.
		clear(f.last)
	}
	f.last[p] = failure{err, now}
}

func (f *failures) current(now time.Time) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, p := range []purpose{checking, writing, reading} {
		if last := f.last[p]; last.err != nil && now.Sub(last.at) < failureLifetime {
			return last.err
		}
	}
	return nil
}
