// Package meter adds up the time for which each GPU has worked for each task.
package meter

import (
	"crypto/rand"
	"maps"
	"sync"
	"time"
)

const (
	// LongestInterval is the most time between two samples. NVML keeps its own for only some seconds.
	LongestInterval = 2 * time.Second
	// longestGap is the most time that one sample may stand for. After more, as when a call has hung, the totals
	// start again.
	longestGap = 10 * time.Second
	// keepTasksFor is how long a task's total is kept once it no longer grows.
	keepTasksFor = 10 * time.Minute
)

// Totals are times in seconds, all counted from the start of one series of samples without a gap.
type Totals struct {
	Series   string
	Measured float64
	// Busy is by names.TaskKey. Unattributed is the work for no task that could be named.
	Busy         map[string]float64
	Unattributed float64
	// Simulated says that nothing is known of a task that Busy lacks. SimulatedPercent is then the use of the whole GPU.
	Simulated        bool
	SimulatedPercent float64
}

// sample is the use of a GPU since the last one, in percent of the time.
type sample struct {
	tasks        map[string]float64
	unattributed float64
	simulated    bool
}

// Meter has the totals of a machine's GPUs. The zero value has none. It is safe for concurrent use.
type Meter struct {
	mu   sync.Mutex
	gpus map[string]*series
}

type series struct {
	Totals
	sampledAt time.Time
	// seenAt is when each task was last in a sample.
	seenAt map[string]time.Time
}

// Totals returns nil for a GPU that isn't being measured.
func (m *Meter) Totals(uuid string) *Totals {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.gpus[uuid]
	if s == nil {
		return nil
	}
	totals := s.Totals
	totals.Busy = maps.Clone(s.Busy)
	return &totals
}

// add counts a sample. The first of a series only marks its start, since nobody knows what time it stands for.
func (m *Meter) add(uuid string, now time.Time, use sample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.gpus[uuid]
	if s == nil || now.Sub(s.sampledAt) > longestGap {
		if m.gpus == nil {
			m.gpus = map[string]*series{}
		}
		s = &series{Totals: Totals{Series: rand.Text()[:12], Busy: map[string]float64{}}, sampledAt: now, seenAt: map[string]time.Time{}}
		m.gpus[uuid] = s
	}
	seconds := now.Sub(s.sampledAt).Seconds()
	s.sampledAt, s.Simulated, s.SimulatedPercent = now, use.simulated, 0
	s.Measured += seconds
	s.Unattributed += seconds * use.unattributed / 100
	for task, percent := range use.tasks {
		s.Busy[task] += seconds * min(percent, 100) / 100
		s.seenAt[task] = now
		s.SimulatedPercent = min(s.SimulatedPercent+percent, 100)
	}
	keep := keepTasksFor
	if use.simulated {
		// Only a moment between two commands is bridged.
		keep = LongestInterval
	}
	for task, at := range s.seenAt {
		if now.Sub(at) > keep {
			delete(s.seenAt, task)
			delete(s.Busy, task)
		}
	}
}

// interrupt ends a GPU's series.
func (m *Meter) interrupt(uuid string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.gpus, uuid)
}
