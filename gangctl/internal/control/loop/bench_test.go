package loop

import (
	"cmp"
	"flag"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

var (
	benchNodes   = flag.Int("nodes", 5000, "the size of BenchmarkCycle's cluster")
	benchQueues  = flag.Int("queues", 10, "the number of queues")
	benchJournal = flag.Bool("journal", true, "have the cycles feed a journal, as an agent's do")
)

func liveMB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

// heldMB is what the process has of the system's memory, garbage included.
func heldMB() float64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.Sys-stats.HeapReleased) / 1e6
}

func processUsage(b *testing.B) *syscall.Rusage {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return &usage
}

// cpuMillis counts all threads, the garbage collector's too.
func cpuMillis(b *testing.B, do func()) float64 {
	before := processUsage(b)
	do()
	after := processUsage(b)
	return float64(after.Utime.Nano()+after.Stime.Nano()-before.Utime.Nano()-before.Stime.Nano()) / 1e6
}

// busyFleet has nearly all GPUs booked, and twice as many gangs waiting as there are nodes.
func busyFleet(b *testing.B, nodes int) (f *fleet, heapMB float64) {
	before := liveMB()
	f = newFleet(b, nodes)
	f.fill()
	f.arrive(2 * nodes)
	f.think()
	return f, liveMB() - before
}

// BenchmarkCycle does all of a cycle but its writes to Nomad, after several kinds of change. The baseline is
// a cycle that looks at every job.
func BenchmarkCycle(b *testing.B) {
	f, heapMB := busyFleet(b, *benchNodes)
	// Making the fleet up has left garbage that no controller has.
	debug.FreeOSMemory()
	var running []jobspec.Key
	for _, gang := range f.jobs.Snapshot.Gangs {
		if gang.Phase == sched.Active {
			running = append(running, f.decider.job(gang.ID).Key)
		}
	}
	require.Len(b, f.jobs.Snapshot.Gangs, len(running)+2**benchNodes)
	b.Run("size", func(b *testing.B) {
		booked := 0
		for _, milli := range f.statistics.ledger.BookedMilli() {
			booked += milli
		}
		b.ReportMetric(float64(len(running)), "running")
		b.ReportMetric(float64(booked)/names.WholeGPU, "GPUs-booked")
		b.ReportMetric(heapMB, "heap-MB")
	})

	var baseline float64
	for _, c := range []struct {
		name   string
		change func()
	}{
		{"all-jobs-looked-at", func() {
			for key := range f.jobs.Jobs {
				f.jobs.edit(key)
			}
		}},
		{"job-submitted", func() { f.arrive(1) }},
		{"gang-ended", func() { f.finish(running[0]); running = running[1:] }},
		{"node-changed", func() { f.sendNode(0) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			cpu := meanCPUMillis(b, func() { c.change(); f.think() })
			baseline = cmp.Or(baseline, cpu)
			b.ReportMetric(cpu, "cpu-ms")
			b.ReportMetric(cpu/baseline, "cpu/all")
		})
	}
	b.Run("job-submitted-and-all-reported", func(b *testing.B) {
		all := func(string) bool { return true }
		b.ReportMetric(meanCPUMillis(b, func() {
			f.arrive(1)
			published := f.think()
			query.Jobs(published, all)
			query.GPUs(published, all)
		}), "cpu-ms")
		b.ReportMetric(heldMB(), "process-MB")
	})
	b.Run("job-submitted-and-all-movable", func(b *testing.B) { benchmarkMovable(b, f) })
	b.Run("listing", func(b *testing.B) { benchmarkListing(b, f) })
}

// benchmarkMovable takes its baseline, in which nothing is movable, in turns with it: what a cycle has to
// do changes with each submission, and as the running gangs get older.
func benchmarkMovable(b *testing.B, f *fleet) {
	const cycles = 5
	measure := func(movable bool) float64 {
		cfg := *f.jobs.Config
		cfg.Sched.Queues = slices.Clone(cfg.Sched.Queues)
		for i := range cfg.Sched.Queues {
			cfg.Sched.Queues[i].Movable = &movable
		}
		require.NoError(b, f.decider.reconfigure(&cfg))
		f.think()
		runtime.GC()
		return cpuMillis(b, func() {
			for range cycles {
				f.arrive(1)
				f.think()
			}
		}) / cycles
	}
	var all, none float64
	for b.Loop() {
		all, none = all+measure(true), none+measure(false)
	}
	b.ReportMetric(all/float64(b.N), "cpu-ms")
	b.ReportMetric(all/none, "cpu/none-movable")
}

// meanCPUMillis runs the benchmark's loop. The garbage that is left at its end counts as its share of a
// collection, so the mean includes the garbage collector's work however short the run.
func meanCPUMillis(b *testing.B, do func()) float64 {
	b.ReportAllocs()
	runtime.GC()
	var before, after runtime.MemStats
	oneCollection := cpuMillis(b, runtime.GC)
	runtime.ReadMemStats(&before)
	cpu := cpuMillis(b, func() {
		for b.Loop() {
			do()
		}
	})
	runtime.ReadMemStats(&after)
	// The next collection comes when the heap has doubled.
	owed := oneCollection * max(0, float64(after.HeapAlloc)/float64(before.HeapAlloc)-1)
	return (cpu + owed) / float64(b.N)
}

// benchmarkListing compares the periodic listing with the one after missed events, which has the states of
// all tasks and holds the loop up from start to end. Neither finds a change.
func benchmarkListing(b *testing.B, f *fleet) {
	f.prepareLists(f.think())
	mirror := f.jobs.mirror
	var onLoop, beside, whole float64
	var served, servedWhole int64
	for range 3 {
		var listing *nomad.Listing
		onLoop += cpuMillis(b, func() { listing = mirror.BeginListing() })
		beside += cpuMillis(b, func() { require.NoError(b, listing.Fetch(b.Context(), f.client)) })
		served = f.nomad.served.Swap(0)
		runtime.GC()
		onLoop += cpuMillis(b, func() { mirror.ApplyListing(listing, f.jobs.retention) })
		whole += cpuMillis(b, func() { require.NoError(b, mirror.List(b.Context(), f.client, f.jobs.retention)) })
		servedWhole = f.nomad.served.Swap(0)
		runtime.GC()
	}
	b.ReportMetric(onLoop/3, "on-loop-cpu-ms")
	b.ReportMetric(beside/3, "beside-cpu-ms")
	b.ReportMetric(float64(served)/1e6, "MB")
	b.ReportMetric(listInterval(&f.jobs.State).Seconds(), "interval-s")
	b.ReportMetric(whole/3, "after-gap-cpu-ms")
	b.ReportMetric(float64(servedWhole)/1e6, "after-gap-MB")
}
