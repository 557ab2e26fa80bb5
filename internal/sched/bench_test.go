package sched

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// load makes up a cluster of 8-GPU nodes in racks of 20, and the gangs that come to it.
type load struct {
	*rand.Rand
	scheduler *Scheduler
	Snapshot
	models map[string]*GPUFilter
	// unique gives every gang a size of memory of its own. Otherwise there are 168 shapes of member.
	unique bool
	// priorities is how many there are among the gangs.
	priorities int
	arrivals   int
}

func newLoad(b testing.TB, nodes int) *load {
	config := DefaultConfig()
	config.Levels = []string{"rack", HostLevel}
	for i := range 10 {
		config.Queues = append(config.Queues, Queue{Name: fmt.Sprint("q", i), Weight: float64(1 + i%3), Quota: float64(nodes / 2)})
	}
	scheduler, err := New(config)
	require.NoError(b, err)
	l := &load{Rand: rand.New(rand.NewPCG(1, 2)), scheduler: scheduler, priorities: 1, models: map[string]*GPUFilter{}}
	for _, model := range []string{"A100", "H100"} {
		l.models[model] = &GPUFilter{Mask: make([]uint64, nodes), Models: []string{model}}
	}
	for i := range nodes {
		model := []string{"A100", "H100"}[i/20%2]
		n := testNode(i, 8, model)
		n.Capacity, n.Domains = Resources{CPU: 96000, Memory: 768000, Disk: 1e6, Cores: 96}, []string{fmt.Sprint("r", i/20), n.ID}
		l.Nodes, l.models[model].Mask[i] = append(l.Nodes, n), 0xff
	}
	return l
}

func oneOf[T any](l *load, values ...T) T { return values[l.IntN(len(values))] }

func (l *load) arrive(n int) {
	for range n {
		milli := oneOf(l, 100, 250, 500, 500, 1000, 1000, 1000, 1000, 2000, 4000, 8000)
		group := testGroup("w", oneOf(l, 1, 1, 1, 1, 1, 1, 1, 2, 4, 8, 16), milli)
		group.Resources = Resources{CPU: int64(milli) * oneOf[int64](l, 4, 8, 12), Memory: int64(milli) * oneOf[int64](l, 16, 32, 48, 64)}
		if l.unique {
			group.Resources.Memory += l.Int64N(4096)
		}
		if l.IntN(4) == 0 {
			for i := range group.Variants[0].Shares {
				group.Variants[0].Shares[i].GPUs = l.models["H100"]
			}
		}
		g := testGang(fmt.Sprint("j", l.arrivals), group)
		g.Queue, g.Priority, g.Submitted = fmt.Sprint("q", l.IntN(10)), 50+l.IntN(l.priorities), l.Now
		g.Walltime, g.Owner = oneOf(l, 0, 3600.0, 7200, 86400), fmt.Sprint("user", l.arrivals%50)
		if group.Count > 1 && l.IntN(3) == 0 {
			g.Topology = oneOf(l, Topology{Required: "rack"}, Topology{Preferred: "rack"})
		}
		if group.Count > 1 && l.IntN(5) == 0 {
			g.Groups = append(g.Groups, testGroup("leader", 1, 0))
		}
		l.arrivals++
		l.Gangs = append(l.Gangs, g)
		l.scheduler.Observe(g)
	}
}

// fill runs gangs until the cluster is full, and then ends one in every endOneIn.
func (l *load) fill(endOneIn int) {
	l.arrive(2 * len(l.Nodes))
	byID := map[string]*Gang{}
	for _, g := range l.Gangs {
		byID[g.ID] = g
	}
	for _, a := range l.scheduler.Decide(&l.Snapshot).Admissions {
		g := byID[a.Gang]
		g.ID, g.Phase, g.Members, g.Started = "r"+g.ID, Active, a.Members, -l.Float64()*1000
	}
	l.Gangs = slices.DeleteFunc(l.Gangs, func(g *Gang) bool { return g.Phase == Waiting || l.IntN(endOneIn) == 0 })
	l.Now, l.arrivals = 1000, len(l.Gangs)
}

// makeMovable lets all running gangs be moved.
func (l *load) makeMovable() {
	for _, g := range l.Gangs {
		g.Mobility = Movable
	}
}

// setPolicies gives every queue limits of each kind, and fair share between its users.
func (l *load) setPolicies() {
	nodes := len(l.Nodes)
	for i := range l.scheduler.config.Queues {
		l.scheduler.config.Queues[i].QueuePolicy = QueuePolicy{
			MemoryLimit: new(int64(nodes) * 50000), Models: []ModelShare{{Name: "H100", Limit: new(0.35 * float64(nodes))}},
			EachUser: UserLimits{GPUs: new(float64(nodes / 20)), Running: new(nodes / 50)}, UserFairShare: true,
		}
	}
}

// restart makes one in every oneIn running gangs wait again, with its room kept.
func (l *load) restart(oneIn int) (restarting []*Gang) {
	for _, g := range l.Gangs {
		if l.IntN(oneIn) == 0 {
			g.Phase, g.Former, g.Members, g.KeepUntil, g.Submitted = Waiting, g.Members, nil, l.Now+keepRoom, l.Now+1
			restarting = append(restarting, g)
		}
	}
	return restarting
}

// Kept room must not cost a copy of the cluster for each gang, which the allocations would show.
func TestManyGangsRestartAtOnceAndCheaply(t *testing.T) {
	decide := func(restart bool) (bytes float64) {
		l := newLoad(t, 300)
		config := l.scheduler.config
		config.Preemption = false
		require.NoError(t, l.scheduler.Reconfigure(config))
		l.fill(50)
		var restarting []*Gang
		if restart {
			restarting = l.restart(3)
		}
		l.arrive(600)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		d := l.scheduler.Decide(&l.Snapshot)
		runtime.ReadMemStats(&after)
		admitted := map[string][]Member{}
		for _, a := range d.Admissions {
			admitted[a.Gang] = a.Members
		}
		for _, g := range restarting {
			require.ElementsMatch(t, g.Former, admitted[g.ID], g.ID)
		}
		t.Logf("%d gangs restart: %d KiB allocated", len(restarting), (after.TotalAlloc-before.TotalAlloc)/1024)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	require.Less(t, decide(true), 2*decide(false))
}

// cpuMillis returns the CPU time of all threads, which holds up on a machine that has other work.
func cpuMillis(b *testing.B) float64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
}

// measure times a decision that follows one on the same snapshot. It also reports the CPU time of the
// reasons, and the baseline: the decision of a scheduler that has kept nothing.
func (l *load) measure(b *testing.B) (d Decision) {
	l.scheduler.Decide(&l.Snapshot)
	b.ReportAllocs()
	start := cpuMillis(b)
	for b.Loop() {
		d = l.scheduler.Decide(&l.Snapshot)
	}
	b.ReportMetric((cpuMillis(b)-start)/float64(b.N), "cpu-ms/op")
	b.ReportMetric(float64(len(d.Admissions)), "admitted")
	b.ReportMetric(float64(len(d.Stops)), "stopped")

	const repeats = 10
	var uncached, reasons float64
	for range repeats {
		start = cpuMillis(b)
		first := withoutCache(l.scheduler).Decide(&l.Snapshot)
		decided := cpuMillis(b)
		first.Waits()
		uncached, reasons = uncached+decided-start, reasons+cpuMillis(b)-decided
	}
	b.ReportMetric(uncached/repeats, "uncached-cpu-ms")
	b.ReportMetric(reasons/repeats, "reasons-cpu-ms")
	return d
}

// BenchmarkCycle decides with twice as many gangs waiting as there are nodes. The small size is
// the baseline of the large one.
func BenchmarkCycle(b *testing.B) {
	for _, c := range []struct {
		name    string
		prepare func(*load)
	}{
		{"busy", func(l *load) { l.fill(50) }},
		{"movable", func(l *load) { l.fill(50); l.makeMovable() }},
		{"limits", func(l *load) { l.setPolicies(); l.fill(50) }},
		{"empty", func(*load) {}},
		{"preempting", func(l *load) { l.fill(50); l.priorities = 3 }},
		{"restarting", func(l *load) { l.fill(50); l.restart(3) }},
		{"unique", func(l *load) { l.unique = true; l.fill(50) }},
	} {
		for _, nodes := range []int{500, 5000} {
			b.Run(fmt.Sprintf("%s/nodes=%d", c.name, nodes), func(b *testing.B) {
				l := newLoad(b, nodes)
				c.prepare(l)
				l.arrive(2 * nodes)
				l.measure(b)
			})
		}
	}
}

// BenchmarkGang places one gang on 5,000 nodes that are half full. A gang of 1 is the baseline:
// it costs little more than reading the snapshot.
func BenchmarkGang(b *testing.B) {
	for _, members := range []int{1, 512, 1024} {
		b.Run(fmt.Sprint("members=", members), func(b *testing.B) {
			l := newLoad(b, 5000)
			l.fill(2)
			g := testGang("large", testGroup("w", members, 2000))
			g.Queue = "q0"
			l.Gangs = append(l.Gangs, g)
			require.Len(b, l.measure(b).Admissions, 1)
		})
	}
}

// BenchmarkEvent is one decision of a replay: on a small, busy cluster.
func BenchmarkEvent(b *testing.B) {
	l := newLoad(b, 40)
	config := l.scheduler.config
	config.Preemption = false
	require.NoError(b, l.scheduler.Reconfigure(config))
	l.fill(30)
	l.arrive(50)
	l.measure(b)
}
