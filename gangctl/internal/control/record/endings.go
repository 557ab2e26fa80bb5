package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// The endings are stored in pages, one variable each. A job's page is named by the first hex digits of its keyHash.
// Version 1 had 16 pages of held jobs, named by one digit, without exit codes or reasons; those are still
// read, and never written.
const (
	endingsPrefix  = "caravan/history/"
	endingsVersion = 2
	// Jobs without the hold have pages of their own, so that they push no held job out.
	plainPrefix = endingsPrefix + "plain/"

	endingsPerPage      = 48
	plainEndingsPerPage = 400
	// pageBytes leaves room in a variable for the item's name.
	pageBytes = 63 << 10
)

// Ending is what is remembered of a job that Nomad no longer has.
type Ending struct {
	// Job is the hash of its key.
	Job  string `json:"job"`
	Spec string `json:"spec,omitempty"`
	// Run is the RunID of a held job. Older releases didn't keep it.
	Run string `json:"run,omitempty"`
	// CreateIndex is that of a held job, and EndIndex that of its record, which older releases didn't keep either.
	CreateIndex uint64    `json:"create_index,omitempty"`
	EndIndex    uint64    `json:"end_index,omitempty"`
	Outcome     Outcome   `json:"outcome"`
	Ended       time.Time `json:"ended"`
	ExitCode    int       `json:"exit_code,omitempty"`
	Reason      string    `json:"reason,omitempty"`
	Attempt     int       `json:"attempt,omitempty"`
	Restarts    int       `json:"restarts,omitempty"`
	// Started is that of the first attempt which the record still had, or zero.
	Started time.Time `json:"started,omitzero"`
	Signal  int       `json:"signal,omitempty"`
	Cause   EndCause  `json:"cause,omitempty"`
	// SucceededIndexes is that of an array's DerivedJobs.
	SucceededIndexes string `json:"succeeded_indexes,omitempty"`
}

type page struct {
	Version int `json:"version"`
	// Endings has the oldest first.
	Endings []Ending `json:"endings"`
}

// Endings has, at one moment, the outcomes of the jobs that most recently left Nomad. It has up to about 12,000
// held ones, and 6,400 jobs without the hold. It never changes.
type Endings struct{ pages map[string]page }

// EndingStore is the stored endings. It is safe for concurrent use.
type EndingStore struct {
	store *Store
	// writeLock is held while a page is read and written back.
	writeLock chan struct{}
	current   atomic.Pointer[Endings]
}

// Endings returns them as they are now.
func (h *EndingStore) Endings() Endings { return *h.current.Load() }

// LoadEndings loads the endings, without the pages that it can't decode.
func (s *Store) LoadEndings(ctx context.Context) (*EndingStore, []*Unreadable, error) {
	paths, err := s.client.VariablePaths(ctx, s.namespace, endingsPrefix)
	if err != nil {
		return nil, nil, err
	}
	type loaded struct {
		page       page
		unreadable *Unreadable
	}
	all, err := nomad.Each(ctx, paths, func(ctx context.Context, path string) (l loaded, err error) {
		if _, err = s.read(ctx, path, endingsVersion, &l.page); errors.As(err, &l.unreadable) {
			return loaded{unreadable: l.unreadable}, nil
		}
		return l, err
	})
	h, pages := &EndingStore{store: s, writeLock: make(chan struct{}, 1)}, map[string]page{}
	h.current.Store(&Endings{pages})
	var unreadable []*Unreadable
	for i, l := range all {
		pages[paths[i]] = l.page
		if l.unreadable != nil {
			unreadable = append(unreadable, l.unreadable)
		}
	}
	return h, unreadable, err
}

// Find returns nil for a job that isn't remembered as a held one.
func (e Endings) Find(key jobspec.Key) *Ending {
	job := keyHash(key)
	return e.find(job, endingsPrefix+job[:2], endingsPrefix+job[:1])
}

// FindPlain returns nil for a job that isn't remembered as one without the hold.
func (e Endings) FindPlain(key jobspec.Key) *Ending {
	job := keyHash(key)
	return e.find(job, plainPrefix+job[:1])
}

func (e Endings) find(job string, paths ...string) *Ending {
	for _, path := range paths {
		endings := e.pages[path].Endings
		if i := slices.IndexFunc(endings, func(ending Ending) bool { return ending.Job == job }); i >= 0 {
			return new(endings[i])
		}
	}
	return nil
}

// Ending is what Nomad's variables keep of a record in the phase Done.
func (r *Record) Ending() Ending {
	var started time.Time
	if len(r.PastAttempts) > 0 {
		started = r.PastAttempts[0].Started.UTC().Truncate(time.Second)
	}
	var succeeded string
	if r.DerivedJobs != nil {
		succeeded = r.DerivedJobs.SucceededIndexes
	}
	return Ending{
		SucceededIndexes: succeeded, Started: started, Signal: r.Current.Signal, Cause: r.Current.EndCause,
		Job: keyHash(r.Key()), Spec: r.Fingerprint, Run: r.RunID(), CreateIndex: r.CreateIndex, Outcome: r.Outcome, Ended: r.WorkEnded().UTC().Truncate(time.Second),
		EndIndex: r.EndIndex, ExitCode: r.Current.ExitCode, Reason: fmt.Sprintf("%.500s", r.Reason), Attempt: r.Attempt, Restarts: r.Restarts,
	}
}

// Add remembers records in the phase Done, with one write for each page. Records whose Paths sort next to
// each other share a page.
func (h *EndingStore) Add(ctx context.Context, records ...*Record) error {
	pages := map[string][]Ending{}
	for _, r := range records {
		ending := r.Ending()
		path := endingsPrefix + ending.Job[:2]
		pages[path] = append(pages[path], ending)
	}
	return h.addToPages(ctx, pages, endingsPerPage)
}

// AddPlain is Add for the outcomes of jobs without the hold.
func (h *EndingStore) AddPlain(ctx context.Context, outcomes map[jobspec.Key]Outcome, now time.Time) error {
	pages := map[string][]Ending{}
	for key, outcome := range outcomes {
		ending := Ending{Job: keyHash(key), Outcome: outcome, Ended: now.UTC().Truncate(time.Second)}
		path := plainPrefix + ending.Job[:1]
		pages[path] = append(pages[path], ending)
	}
	return h.addToPages(ctx, pages, plainEndingsPerPage)
}

func (h *EndingStore) addToPages(ctx context.Context, pages map[string][]Ending, mostPerPage int) error {
	for _, path := range slices.Sorted(maps.Keys(pages)) {
		if err := h.addToPage(ctx, path, mostPerPage, pages[path]...); err != nil {
			return err
		}
	}
	return nil
}

// addToPage keeps a copy of a damaged page, and then replaces it. It doesn't overwrite a page in a newer
// format: the endings are then kept in memory only.
func (h *EndingStore) addToPage(ctx context.Context, path string, mostPerPage int, endings ...Ending) error {
	h.writeLock <- struct{}{}
	defer func() { <-h.writeLock }()
	var p page
	index, err := h.store.read(ctx, path, endingsVersion, &p)
	newer := errors.Is(err, ErrNewer)
	switch {
	case newer:
		p, err = h.Endings().pages[path], nil
	case errors.As(err, new(*Unreadable)):
		p = h.Endings().pages[path]
		_, err = h.store.keepDamaged(ctx, path, index)
	}
	if err != nil {
		return err
	}
	p = p.withEndings(endings, mostPerPage)
	if !newer {
		if err := h.store.write(ctx, path, p, &index); err != nil {
			return err
		}
	}
	pages := maps.Clone(h.Endings().pages)
	pages[path] = p
	h.current.Store(&Endings{pages})
	return nil
}

// withEndings returns the page with some endings added. It drops the oldest ones if the page is full.
func (p page) withEndings(endings []Ending, mostPerPage int) page {
	all := slices.DeleteFunc(slices.Clone(p.Endings), func(old Ending) bool {
		return slices.ContainsFunc(endings, func(e Ending) bool { return e.Job == old.Job })
	})
	all = append(all, endings...)
	p = page{Version: endingsVersion, Endings: all[max(0, len(all)-mostPerPage):]}
	for {
		text, _ := json.Marshal(p) // Strings, numbers and times of this era always encode.
		if len(text) <= pageBytes {
			return p
		}
		p.Endings = p.Endings[1:]
	}
}
