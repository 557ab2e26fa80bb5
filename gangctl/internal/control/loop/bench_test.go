package loop

import (
	"flag"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/internal/names"
	"caravan/internal/sched"
)

var (
	benchNodes  = flag.Int("nodes", 5000, "the size of BenchmarkCycle's cluster")
	benchQueues = flag.Int("queues", 10, "the number of queues")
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
	f.decide(b.Context())
	return f, liveMB() - before
}

// BenchmarkCycle does all of a cycle but its writes to Nomad. A cluster of a tenth of the size is
// the baseline, and takes turns with the large one.
func BenchmarkCycle(b *testing.B) {
	small, smallMB := busyFleet(b, *benchNodes/10)
	large, largeMB := busyFleet(b, *benchNodes)
	// Making the fleets up has left garbage that no controller has.
	debug.FreeOSMemory()
	var peakMB float64
	all := func(string) bool { return true }
	for _, c := range []struct {
		name string
		work func(*fleet)
	}{
		{"steady", func(f *fleet) { f.decide(b.Context()) }},
		{"node-changed", func(f *fleet) { f.mirror.NodeChanges++; f.decide(b.Context()) }},
		{"reports", func(f *fleet) { View{f.Controller}.Jobs(all); View{f.Controller}.GPUs(all) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			var smallCPU, largeCPU float64
			b.ReportAllocs()
			for b.Loop() {
				largeCPU += cpuMillis(b, func() { c.work(large) })
				smallCPU += cpuMillis(b, func() { c.work(small) })
				peakMB = max(peakMB, heldMB())
			}
			b.ReportMetric(largeCPU/float64(b.N), "cpu-ms")
			b.ReportMetric(smallCPU/float64(b.N), "tenth-cpu-ms")
			b.ReportMetric(largeCPU/smallCPU, "cpu/tenth")
		})
	}
	b.Run("memory", func(b *testing.B) {
		running, booked := 0, 0
		for _, g := range large.snapshot.Gangs {
			if g.Phase == sched.Active {
				running++
			}
		}
		for _, rate := range large.books.rates {
			booked += rate.milli
		}
		require.Len(b, large.snapshot.Gangs, running+2**benchNodes)
		b.ReportMetric(float64(running), "running")
		b.ReportMetric(float64(booked)/names.WholeGPU, "GPUs-booked")
		b.ReportMetric(largeMB, "heap-MB")
		b.ReportMetric(smallMB, "tenth-heap-MB")
		b.ReportMetric(peakMB, "peak-of-both-MB")
	})
}
