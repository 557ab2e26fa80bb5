// Package monitor finds the machine's GPUs and judges their health.
package monitor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/device/internal/config"
	"caravan/device/internal/store"
	"caravan/internal/gpu"
	"caravan/internal/names"
)

// Host is what the monitor asks of the operating system. See package host.
type Host interface {
	BootID() string
	Name(pid int) string
	Entitled(pid int, uuid string) bool
	Booked(uuid string) bool
}

// Offer is a GPU as Nomad should see it.
type Offer struct {
	gpu.Info
	// Links has the closeness to each other GPU on offer, by its index.
	Links      map[int]int
	SliceMilli int
	// ComputeMode and NVLinkDomain are the values of their attributes, or empty.
	ComputeMode  string
	NVLinkDomain string
	// Problem is empty for a healthy GPU. See names.IsFault.
	Problem string
	// Status is nil for a GPU that doesn't answer.
	Status *gpu.Status
}

// Monitor watches the GPUs of one library.
type Monitor struct {
	config  config.Config
	library gpu.Library
	host    Host
	store   store.Dir
	log     hclog.Logger
	bootID  string
	calls   *calls
	wake    chan struct{}
	// links is Poll's alone. Each pair of UUIDs is in rising order.
	links map[[2]string]link

	mu     sync.Mutex // Never held during a call of the library.
	cards  map[string]*card
	offers []Offer
	// notices has what was last logged on each subject.
	notices map[string]string
}

// New returns a monitor that has no offers until its first poll.
func New(c config.Config, library gpu.Library, host Host, dir store.Dir, log hclog.Logger) *Monitor {
	m := &Monitor{
		config: c, library: library, host: host, store: dir, log: log, bootID: host.BootID(),
		calls: newCalls(callTimeout), wake: make(chan struct{}, 1),
		cards: map[string]*card{}, links: map[[2]string]link{}, notices: map[string]string{},
	}
	m.recall()
	return m
}

// Run polls until ctx ends, and calls polled after each poll.
func (m *Monitor) Run(ctx context.Context, polled func()) {
	go m.watchXIDs(ctx)
	for {
		m.Poll(time.Now())
		polled()
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
		case <-time.After(m.untilNextPoll()):
		}
	}
}

// Poll reads every GPU and brings the offers up to date. Only one may run at a time.
func (m *Monitor) Poll(now time.Time) {
	m.discover()
	readings := m.readAll()
	m.measureLinks(readings)

	m.mu.Lock()
	defer m.mu.Unlock()
	var offers []Offer
	for _, uuid := range slices.Sorted(maps.Keys(readings)) {
		if offer, ok := m.judge(m.cards[uuid], readings[uuid], now); ok {
			offers = append(offers, offer)
		}
	}
	slices.SortStableFunc(offers, func(a, b Offer) int { return cmp.Compare(a.Index, b.Index) })
	m.addLinks(offers)
	m.offers = offers
}

// Offers returns the GPUs by index, as of the last poll. The caller must not change them.
func (m *Monitor) Offers() []Offer {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.offers
}

// Book notes that a task is about to start on slices of the offer, or says why it must not.
func (m *Monitor) Book(offer Offer) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.cards[offer.UUID]
	switch {
	case offer.Problem != "" && names.IsFault(offer.Problem):
		return fmt.Errorf("GPU %s is unhealthy: %s", offer.UUID, offer.Problem)
	case m.cannotStart(c) != "":
		return fmt.Errorf("GPU %s takes no work: %s", offer.UUID, m.cannotStart(c))
	case !c.loaded:
		return fmt.Errorf("GPU %s is %s", offer.UUID, offer.Problem)
	case offer.SliceMilli != c.record.SliceMilli:
		return fmt.Errorf("GPU %s has changed to slices of %d milli", offer.UUID, c.record.SliceMilli)
	}
	c.idleSince = time.Time{}
	record := c.record
	record.Booked = true
	return m.save(c, record)
}

// notice logs a message unless it was also the last one on its subject. An empty message only
// ends the subject's last one. The caller holds mu.
func (m *Monitor) notice(level hclog.Level, subject, message string, args ...any) {
	if m.notices[subject] != message && message != "" {
		m.log.Log(level, message, args...)
	}
	m.notices[subject] = message
}
