package replay

import (
	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/placement"
	"caravan/internal/sched"
)

// Sample is the state of the cluster from a time on, in percent of its GPUs.
type Sample struct{ Time, Allocation, Fragmentation float64 }

// meter records the use of the cluster. It measures fragmentation against the whole trace, so that
// the figures of different policies can be compared.
type meter struct {
	cluster                         *placement.Cluster
	capacity, allocated, fragmented float64
	samples                         []Sample
}

func newMeter(nodes []trace.Node, jobs []trace.Job) (*meter, error) {
	placer, err := placement.New(placement.Config{Policy: placement.FirstFit, Workload: trace.Mix(jobs)})
	if err != nil {
		return nil, err
	}
	m := &meter{cluster: placer.NewCluster(trace.Hardware(nodes)), capacity: float64(trace.Capacity(nodes))}
	m.fragmented = m.cluster.Fragmentation().Fragmented
	m.record(jobs[0].Arrival)
	return m, nil
}

func (m *meter) book(now float64, members []sched.Member) { m.apply(now, members, m.cluster.Book) }

func (m *meter) release(now float64, members []sched.Member) {
	m.apply(now, members, m.cluster.Release)
}

func (m *meter) apply(now float64, members []sched.Member, change func(placement.Choice)) {
	for _, member := range members {
		choice := placement.Choice{Node: member.Node, CPU: member.Resources.CPU, Memory: member.Resources.Memory, GPUs: member.GPUs}
		before := m.cluster.NodeFragmentation(member.Node)
		change(choice)
		after := m.cluster.NodeFragmentation(member.Node)
		m.allocated += float64(before.Free - after.Free)
		m.fragmented += after.Fragmented - before.Fragmented
	}
	m.record(now)
}

func (m *meter) record(now float64) {
	if last := len(m.samples) - 1; last >= 0 && m.samples[last].Time == now {
		m.samples = m.samples[:last]
	}
	m.samples = append(m.samples, Sample{now, 100 * m.allocated / m.capacity, 100 * max(m.fragmented, 0) / m.capacity})
}

// Means divides the time of the samples into equal parts, and returns the mean of each. Their
// times are the middles of the parts, counted from the first sample.
func Means(samples []Sample, parts int) []Sample {
	means, origin := make([]Sample, parts), samples[0].Time
	width := (samples[len(samples)-1].Time - origin) / float64(parts)
	for part, i := 0, 0; part < parts && width > 0; part++ {
		from, to := origin+float64(part)*width, origin+float64(part+1)*width
		means[part].Time = (from+to)/2 - origin
		for ; i+1 < len(samples); i++ {
			weight := max(min(samples[i+1].Time, to)-max(samples[i].Time, from), 0) / width
			means[part].Allocation += weight * samples[i].Allocation
			means[part].Fragmentation += weight * samples[i].Fragmentation
			if samples[i+1].Time > to {
				break
			}
		}
	}
	return means
}
