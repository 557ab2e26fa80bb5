package metrics

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// State is what the gauges show.
type State struct {
	Jobs   []report.Job
	GPUs   []report.GPU
	Queues []report.Queue
}

type gaugeCollector func() *Gauges

// Describe sends no descriptions, which makes this an unchecked collector: its gauges exist only while
// the controller leads.
func (gaugeCollector) Describe(chan<- *prometheus.Desc) {}

// gauge adds up values by up to three labels.
type gauge struct {
	desc   *prometheus.Desc
	labels int
	values map[[3]string]float64
}

func (g *gauge) add(value float64, labels ...string) {
	var key [3]string
	copy(key[:], labels)
	g.values[key] += value
}

// Gauges are the values of a state. They never change, so scrapes can share them.
type Gauges []*gauge

func (all *Gauges) new(name, help string, labels ...string) *gauge {
	g := &gauge{prometheus.NewDesc(name, help, labels, nil), len(labels), map[[3]string]float64{}}
	*all = append(*all, g)
	return g
}

// NewGauges adds a state up.
func NewGauges(s State) *Gauges {
	all := &Gauges{}
	all.addJobs(&s)
	all.addGPUs(&s)
	all.addQueues(&s)
	all.addUse(&s)
	return all
}

func (ofLeader gaugeCollector) Collect(out chan<- prometheus.Metric) {
	var all Gauges
	leads := all.new("caravan_leader", "1 on the controller that leads. Only that one has the other gauges.")
	leads.add(0)
	if gauges := ofLeader(); gauges != nil {
		leads.add(1)
		all = append(all, *gauges...)
	}
	for _, g := range all {
		for labels, value := range g.values {
			metric, err := prometheus.NewConstMetric(g.desc, prometheus.GaugeValue, value, labels[:g.labels]...)
			if err == nil {
				out <- metric
			}
		}
	}
}

func (all *Gauges) addJobs(s *State) {
	jobs := all.new("caravan_jobs", "Caravan jobs.", "state")
	longest := all.new("caravan_longest_wait_seconds", "Age of the oldest job in line.", "queue")
	nodes := all.new("caravan_lacking_nodes", "Nodes to add so that the waiting gangs could start.", "pool", "model")
	gpus := all.new("caravan_lacking_gpus", "GPUs that the waiting gangs lack.", "pool", "model")
	gangs := all.new("caravan_lacking_gangs", "Groups of waiting gangs that lack capacity.", "pool", "model")
	for _, state := range []report.State{report.Queued, report.Starting, report.Running, report.Invalid} {
		jobs.add(0, string(state))
	}
	for _, job := range s.Jobs {
		if job.MakesLaunches() {
			jobs.add(1, job.Launcher)
			continue
		}
		jobs.add(1, string(job.State))
		if job.Position > 0 {
			key := [3]string{job.Queue}
			longest.values[key] = max(longest.values[key], time.Since(job.Submitted).Seconds())
		}
		for _, lack := range job.Lacks {
			nodes.add(float64(lack.Nodes), lack.Pool, lack.Model)
			gpus.add(float64(lack.GPUMilli)/names.WholeGPU, lack.Pool, lack.Model)
			gangs.add(1, lack.Pool, lack.Model)
		}
	}
	// Zeros let an autoscaler tell "nothing is lacking" from "no data".
	for _, gpu := range s.GPUs {
		for _, g := range []*gauge{nodes, gpus, gangs} {
			g.add(0, gpu.Pool, gpu.Model)
		}
	}
}

func (all *Gauges) addGPUs(s *State) {
	count := all.new("caravan_gpus", "GPUs, by whether they take new work.", "pool", "model", "healthy")
	booked := all.new("caravan_gpus_booked", "GPUs that are booked, fractions added up.", "pool", "model")
	fragmented := all.new("caravan_gpus_fragmented", "Free GPUs that the expected workload can't use.", "pool", "model")
	for _, gpu := range s.GPUs {
		count.add(1, gpu.Pool, gpu.Model, strconv.FormatBool(gpu.Healthy))
		count.add(0, gpu.Pool, gpu.Model, strconv.FormatBool(!gpu.Healthy))
		booked.add(float64(gpu.BookedMilli)/names.WholeGPU, gpu.Pool, gpu.Model)
		fragmented.add(gpu.FragmentedMilli/names.WholeGPU, gpu.Pool, gpu.Model)
	}
}

func (all *Gauges) addQueues(s *State) {
	used := all.new("caravan_queue_used_gpus", "GPUs that a queue holds.", "queue")
	quota := all.new("caravan_queue_quota_gpus", "GPUs that a queue is guaranteed.", "queue")
	demand := all.new("caravan_queue_demand_gpus", "GPUs that a queue's waiting gangs need.", "queue")
	for _, queue := range s.Queues {
		used.add(queue.Used, queue.Name)
		quota.add(queue.Quota, queue.Name)
		demand.add(queue.Demand, queue.Name)
	}
}
