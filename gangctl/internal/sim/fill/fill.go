// Package fill offers tasks to a cluster one at a time. None leaves, and one that fits nowhere is
// dropped. This is the benchmark of Weng et al., USENIX ATC 2023.
package fill

import (
	"context"
	"errors"

	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/placement"
)

// Options describe one run.
type Options struct {
	Nodes  []trace.Node
	Jobs   []trace.Job
	Policy string
	// Mix is the expected workload. If it is nil the policy learns from the arrivals.
	Mix  *placement.Workload
	Seed uint64
	// ShuffleNodes breaks ties in a seeded order. It has no effect on the policy strided.
	ShuffleNodes bool
	// Curve makes Run fill in Result.Curve.
	Curve bool
	// Placed, unless nil, is called for each member of each job. A dropped one has no node.
	Placed func(job *trace.Job, member int, node *trace.Node, gpus []placement.BookedShare)
	// Progress, unless nil, is called with the fraction of the run that is done.
	Progress func(done float64)
}

// Point is the state of the cluster at some load. All are in percent of its GPUs.
type Point struct {
	Load          float64 `json:"load_percent"`
	Allocation    float64 `json:"allocation_percent"`
	Fragmentation float64 `json:"fragmentation_percent"`
}

// Tally counts what has happened up to some load.
type Tally struct {
	Point
	Placed  int `json:"placed"`
	Dropped int `json:"dropped"`
	// DroppedLargeGPUs is the demand of the dropped tasks of 4 GPUs or more.
	DroppedLargeGPUs float64 `json:"dropped_large_gpus"`
}

// Result is the summary of a run. Its Tally is that at the end.
type Result struct {
	Policy string `json:"policy"`
	Nodes  int    `json:"nodes"`
	GPUs   int    `json:"gpus"`
	Tasks  int    `json:"tasks"`
	Tally
	// AtFullLoad is the tally when the arrivals reached 100% of the GPUs, or nil if they never did.
	AtFullLoad *Tally `json:"at_full_load"`
	// Curve has a point for each percent of load.
	Curve []Point `json:"-"`
}

type run struct {
	Options
	placer  *placement.Placer
	cluster *placement.Cluster
	// capacity, arrived and allocated are in GPU milli.
	capacity, arrived, allocated int64
	result                       Result
	choices                      []placement.Choice
}

// Run offers the jobs in their order. The members of a gang are placed all or none.
func Run(ctx context.Context, options Options) (Result, error) {
	placer, err := placement.New(placement.Config{Policy: options.Policy, Workload: options.Mix, Fixed: options.Mix != nil, Seed: options.Seed})
	if err != nil {
		return Result{}, err
	}
	if options.ShuffleNodes && options.Policy != placement.Strided {
		options.Nodes = Shuffle(options.Nodes, options.Seed)
	}
	r := run{Options: options, placer: placer, cluster: placer.NewCluster(trace.Hardware(options.Nodes)), capacity: trace.Capacity(options.Nodes)}
	if r.capacity == 0 {
		return Result{}, errors.New("the cluster has no GPUs")
	}
	r.result = Result{Policy: placer.Policy(), Nodes: len(r.Nodes), GPUs: int(r.capacity / placement.Whole), Tasks: len(r.Jobs)}
	for i := range r.Jobs {
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
		if r.Progress != nil {
			r.Progress(float64(i) / float64(len(r.Jobs)))
		}
		r.offer(&r.Jobs[i])
	}
	r.result.Point = r.point()
	if r.Curve {
		r.result.Curve = append(r.result.Curve, r.result.Point)
	}
	return r.result, nil
}

func (r *run) offer(job *trace.Job) {
	before := r.arrived
	r.arrived += job.Demand()
	if r.place(job) {
		r.result.Placed++
		r.allocated += job.Demand()
	} else {
		r.result.Dropped++
		if job.GPUs*job.Members >= 4 {
			r.result.DroppedLargeGPUs += float64(job.Demand()) / placement.Whole
		}
	}
	for member := 0; r.Placed != nil && member < job.Members; member++ {
		if len(r.choices) == 0 {
			r.Placed(job, member, nil, nil)
		} else {
			r.Placed(job, member, &r.Nodes[r.choices[member].Node], r.choices[member].GPUs)
		}
	}
	if before < r.capacity && r.arrived >= r.capacity {
		full := r.result.Tally
		full.Point = r.point()
		r.result.AtFullLoad = &full
	}
	if step := r.capacity / 100; r.Curve && before/step < r.arrived/step {
		r.result.Curve = append(r.result.Curve, r.point())
	}
}

// place books all members of a job and leaves their places in r.choices, or books none and leaves that empty.
func (r *run) place(job *trace.Job) bool {
	request := placement.Request{Task: job.Task()}
	r.placer.Observe(request.Task, job.Members)
	r.choices = r.choices[:0]
	for range job.Members {
		choice, ok := r.cluster.Place(request)
		if !ok {
			for _, booked := range r.choices {
				r.cluster.Release(booked)
			}
			r.choices = r.choices[:0]
			return false
		}
		r.cluster.Book(choice)
		r.choices = append(r.choices, choice)
	}
	return true
}

func (r *run) point() Point {
	percent := func(milli float64) float64 { return 100 * milli / float64(r.capacity) }
	return Point{
		Load:          percent(float64(r.arrived)),
		Allocation:    percent(float64(r.allocated)),
		Fragmentation: percent(r.cluster.Fragmentation().Fragmented),
	}
}
