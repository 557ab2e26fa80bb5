package gpuuse

import (
	"maps"
	"math"
	"time"

	"caravan/internal/names"
	"caravan/internal/sched"
)

// mostLag is the most by which a reading's totals are taken to be older than the reading.
const mostLag sched.Seconds = 30

// Reading is what the device plugin has counted for one GPU. The fields are the stats that package names describes.
type Reading struct {
	Series                 string
	Measured, Unattributed float64
	// Busy is by names.TaskKey.
	Busy       map[string]float64
	OnlyListed bool
}

// Tracker turns one round of readings after another into samples. The zero value knows nothing, as a new leader does.
type Tracker struct{ gpus map[string]*trackedGPU }

type trackedGPU struct {
	// last is the last reading that had news, and until is the moment up to which it counts.
	last  Reading
	until sched.Seconds
	// holders has the tasks that held the GPU at that reading, each with its sample or nil.
	holders map[Key]*Sample
}

// Update takes the milli that each task holds now, and the readings of the GPUs that have answered, by UUID.
//
// A GPU without a reading has no samples. If it answers again within sched.MaxSampleAge, its totals fill the gap.
func (t *Tracker) Update(at time.Time, held map[Key]int, readings map[string]Reading) Samples {
	now, byGPU := float64(at.UnixMicro())/1e6, map[string]map[Key]int{}
	for key, milli := range held {
		if byGPU[key.GPU] == nil {
			byGPU[key.GPU] = map[Key]int{}
		}
		byGPU[key.GPU][key] = milli
	}
	if t.gpus == nil {
		t.gpus = map[string]*trackedGPU{}
	}
	maps.DeleteFunc(t.gpus, func(uuid string, g *trackedGPU) bool { return byGPU[uuid] == nil || now-g.until > sched.MaxSampleAge })
	samples := make(Samples, len(held))
	for uuid, holders := range byGPU {
		reading, answered := readings[uuid]
		if !answered {
			continue
		}
		g := t.gpus[uuid]
		switch {
		case g == nil || g.last.Series != reading.Series || g.last.Measured > reading.Measured:
			g = &trackedGPU{last: reading, until: now, holders: map[Key]*Sample{}}
			for key := range holders {
				g.holders[key] = nil
			}
			t.gpus[uuid] = g
		case reading.Measured > g.last.Measured:
			// Nomad repeats the last stats until the plugin sends others, and for ever if that hangs.
			g.advance(now, holders, reading)
		}
		for key := range holders {
			if sample := g.holders[key]; sample != nil {
				samples[key] = *sample
			}
		}
	}
	return samples
}

// advance gives a sample to each task that has held the GPU since the last reading.
func (g *trackedGPU) advance(now sched.Seconds, held map[Key]int, reading Reading) {
	seconds := reading.Measured - g.last.Measured
	until := min(now, max(g.until+seconds, now-mostLag))
	others := max(0, 100*(reading.Unattributed-g.last.Unattributed)/seconds)
	holders := make(map[Key]*Sample, len(held))
	for key, milli := range held {
		holders[key] = nil
		earlier, heldBefore := g.holders[key]
		busy, known := busyBetween(g.last, reading, names.TaskKey(key.Alloc, key.Task))
		own := min(100, 100*busy/seconds)
		// Work that belongs to nobody may be this task's. A little of it doesn't change the picture.
		if certain := heldBefore && known && others <= max(1, own/10); !certain {
			continue
		}
		history := sched.UseHistory{From: g.until}
		if earlier != nil {
			history = earlier.History
		}
		// Whether the task is idle is judged by the most that it may have used.
		most := (own + others) * names.WholeGPU / float64(milli)
		holders[key] = &Sample{Percent: math.Round(100*own) / 100, Milli: milli, History: history.With(until, most)}
	}
	g.last, g.until, g.holders = reading, until, holders
}

// busyBetween returns the seconds for which a GPU worked for a task between two readings of one series.
func busyBetween(earlier, later Reading, task string) (seconds float64, known bool) {
	before, listedBefore := earlier.Busy[task]
	after, listed := later.Busy[task]
	switch {
	case later.OnlyListed:
		return after - before, listedBefore && listed && after >= before
	case !listed:
		// The plugin forgets a task that has long done nothing.
		return 0, true
	}
	return after - before, after >= before
}
