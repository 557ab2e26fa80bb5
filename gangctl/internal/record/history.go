package record

import (
	"context"
	"slices"
	"sync"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

const (
	historyPrefix  = "caravan/history/"
	historyVersion = 1
	// A job's page goes by the first hex digit of its hash, so there are 16.
	endingsPerPage = 400
)

// Ending is what is remembered of a job that Nomad no longer has.
type Ending struct {
	Job     string       `json:"job"`
	Spec    string       `json:"spec"`
	Outcome report.State `json:"outcome"`
	Ended   time.Time    `json:"ended"`
}

type page struct {
	Version int `json:"version"`
	// Endings has the oldest first.
	Endings []Ending `json:"endings"`
}

// History is the endings of the jobs that left Nomad last: about 6,400. It is safe for
// concurrent use.
type History struct {
	store *Store
	// turn is held while a page is read and written back, and mutex while pages is used.
	turn  chan struct{}
	mutex sync.Mutex
	pages map[string]page
}

// History loads the history.
func (s *Store) History(ctx context.Context) (*History, error) {
	paths, err := s.client.Paths(ctx, s.namespace, historyPrefix)
	if err != nil {
		return nil, err
	}
	pages, err := nomad.Each(ctx, paths, func(ctx context.Context, path string) (p page, err error) {
		_, err = s.read(ctx, path, historyVersion, &p)
		return p, err
	})
	h := &History{store: s, turn: make(chan struct{}, 1), pages: map[string]page{}}
	for i, p := range pages {
		h.pages[paths[i]] = p
	}
	return h, err
}

// Find returns nil for a job that isn't remembered.
func (h *History) Find(key jobspec.Key) *Ending {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	job := hash(key)
	for _, ending := range h.pages[historyPrefix+job[:1]].Endings {
		if ending.Job == job {
			return &ending
		}
	}
	return nil
}

// Add remembers a record in the phase Done.
func (h *History) Add(ctx context.Context, r *Record) error {
	h.turn <- struct{}{}
	defer func() { <-h.turn }()
	ending := Ending{Job: hash(r.Key()), Spec: r.Spec, Outcome: r.Outcome, Ended: r.Ended.UTC().Truncate(time.Second)}
	path, p := historyPrefix+ending.Job[:1], page{Version: historyVersion}
	index, err := h.store.read(ctx, path, historyVersion, &p)
	if err != nil {
		return err
	}
	p.Endings = append(slices.DeleteFunc(p.Endings, func(e Ending) bool { return e.Job == ending.Job }), ending)
	p.Endings = p.Endings[max(0, len(p.Endings)-endingsPerPage):]
	if err := h.store.write(ctx, path, p, &index); err != nil {
		return err
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.pages[path] = p
	return nil
}
