package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// A job's page goes by the first hex digits of its hash. Version 1 had 16 pages of held jobs, named
// by one digit, without exit codes or reasons; those are still read, and never written.
const (
	historyPrefix  = "caravan/history/"
	historyVersion = 2
	// Jobs without the hold have pages of their own, so that they push no held job out.
	plainPrefix = historyPrefix + "plain/"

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
	// CreateIndex is that of a held job.
	CreateIndex uint64    `json:"create_index,omitempty"`
	Outcome     Outcome   `json:"outcome"`
	Ended       time.Time `json:"ended"`
	ExitCode    int       `json:"exit_code,omitempty"`
	Reason      string    `json:"reason,omitempty"`
	Attempt     int       `json:"attempt,omitempty"`
	Restarts    int       `json:"restarts,omitempty"`
}

type page struct {
	Version int `json:"version"`
	// Endings has the oldest first.
	Endings []Ending `json:"endings"`
}

// History is the endings of the jobs that left Nomad last: about 12,000 held ones, and 6,400
// jobs without the hold. It is safe for concurrent use.
type History struct {
	store *Store
	// turn is held while a page is read and written back, and mutex while pages is used.
	turn  chan struct{}
	mutex sync.Mutex
	pages map[string]page
}

// History loads the history, less the pages that it can't decode.
func (s *Store) History(ctx context.Context) (*History, []*Unreadable, error) {
	paths, err := s.client.Paths(ctx, s.namespace, historyPrefix)
	if err != nil {
		return nil, nil, err
	}
	type loaded struct {
		page page
		bad  *Unreadable
	}
	all, err := nomad.Each(ctx, paths, func(ctx context.Context, path string) (l loaded, err error) {
		if _, err = s.read(ctx, path, historyVersion, &l.page); errors.As(err, &l.bad) {
			return loaded{bad: l.bad}, nil
		}
		return l, err
	})
	h := &History{store: s, turn: make(chan struct{}, 1), pages: map[string]page{}}
	var unreadable []*Unreadable
	for i, l := range all {
		h.pages[paths[i]] = l.page
		if l.bad != nil {
			unreadable = append(unreadable, l.bad)
		}
	}
	return h, unreadable, err
}

// Find returns nil for a job that isn't remembered as a held one.
func (h *History) Find(key jobspec.Key) *Ending {
	job := hash(key)
	return h.find(job, historyPrefix+job[:2], historyPrefix+job[:1])
}

// FindPlain returns nil for a job that isn't remembered as one without the hold.
func (h *History) FindPlain(key jobspec.Key) *Ending {
	job := hash(key)
	return h.find(job, plainPrefix+job[:1])
}

func (h *History) find(job string, paths ...string) *Ending {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, path := range paths {
		endings := h.pages[path].Endings
		if i := slices.IndexFunc(endings, func(e Ending) bool { return e.Job == job }); i >= 0 {
			return new(endings[i])
		}
	}
	return nil
}

// Ending is what the history keeps of a record in the phase Done.
func (r *Record) Ending() Ending {
	return Ending{
		Job: hash(r.Key()), Spec: r.Fingerprint, CreateIndex: r.CreateIndex, Outcome: r.Outcome, Ended: r.Ended.UTC().Truncate(time.Second),
		ExitCode: r.Current.ExitCode, Reason: fmt.Sprintf("%.500s", r.Reason), Attempt: r.Attempt, Restarts: r.Restarts,
	}
}

// Add remembers a record in the phase Done.
func (h *History) Add(ctx context.Context, r *Record) error {
	ending := r.Ending()
	return h.add(ctx, historyPrefix+ending.Job[:2], endingsPerPage, ending)
}

// AddPlain remembers the outcomes of jobs without the hold, with one write for each page.
func (h *History) AddPlain(ctx context.Context, outcomes map[jobspec.Key]Outcome, now time.Time) error {
	pages := map[string][]Ending{}
	for key, outcome := range outcomes {
		ending := Ending{Job: hash(key), Outcome: outcome, Ended: now.UTC().Truncate(time.Second)}
		path := plainPrefix + ending.Job[:1]
		pages[path] = append(pages[path], ending)
	}
	for path, endings := range pages {
		if err := h.add(ctx, path, plainEndingsPerPage, endings...); err != nil {
			return err
		}
	}
	return nil
}

// add sets a damaged page aside, and starts it anew. It leaves that of a later release alone, and
// then remembers only while this controller runs.
func (h *History) add(ctx context.Context, path string, most int, endings ...Ending) error {
	h.turn <- struct{}{}
	defer func() { <-h.turn }()
	var p page
	index, err := h.store.read(ctx, path, historyVersion, &p)
	newer := errors.Is(err, ErrNewer)
	switch {
	case newer:
		p, err = h.pages[path], nil
	case errors.As(err, new(*Unreadable)):
		p = h.pages[path]
		_, err = h.store.keepDamaged(ctx, path, index)
	}
	if err != nil {
		return err
	}
	p = p.with(endings, most)
	if !newer {
		if err := h.store.write(ctx, path, p, &index); err != nil {
			return err
		}
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.pages[path] = p
	return nil
}

// with returns a page that has further endings, and has lost the oldest if it had no room.
func (p page) with(endings []Ending, most int) page {
	all := slices.DeleteFunc(slices.Clone(p.Endings), func(old Ending) bool {
		return slices.ContainsFunc(endings, func(e Ending) bool { return e.Job == old.Job })
	})
	all = append(all, endings...)
	p = page{Version: historyVersion, Endings: all[max(0, len(all)-most):]}
	for {
		text, _ := json.Marshal(p) // Strings, numbers and times of this era always encode.
		if len(text) <= pageBytes {
			return p
		}
		p.Endings = p.Endings[1:]
	}
}
