package trace

import (
	"fmt"
	"math"
	"slices"

	"caravan/gangctl/internal/sim/files"
	"caravan/internal/placement"
)

// The columns. Most are those of Alibaba's cluster-trace-gpu-v2023.
const (
	colNode      = "sn"
	colNodeGPUs  = "gpu"
	colModel     = "model"
	colName      = "name"
	colCPU       = "cpu_milli"
	colMemory    = "memory_mib"
	colGPUs      = "num_gpu"
	colMilli     = "gpu_milli"
	colSpec      = "gpu_spec"
	colCreated   = "creation_time"
	colScheduled = "scheduled_time"
	colDeleted   = "deletion_time"
	colMembers   = "members"
	colNamespace = "namespace"
	colUser      = "user"
	colQueue     = "queue"
	colPriority  = "priority"
	colWalltime  = "walltime"
	colTopology  = "topology"
	colUse       = "gpu_use"
)

// DefaultPriority is that of a Nomad job which sets none.
const DefaultPriority = 50

// ReadNodes reads a node file.
func ReadNodes(path string) ([]Node, error) {
	data, err := files.Read(path)
	if err != nil {
		return nil, err
	}
	return parseNodes(path, data)
}

func parseNodes(file string, data []byte) ([]Node, error) {
	l := layout{required: []string{colNode, colNodeGPUs}, optional: []string{colCPU, colMemory, colModel}, maxRows: MaxNodes}
	t, err := openTable(file, data, l)
	if err != nil {
		return nil, err
	}
	labels := slices.DeleteFunc(slices.Clone(t.names), func(name string) bool { return name == "" || slices.Contains(l.known(), name) })
	var nodes []Node
	lines := map[string]int{}
	err = t.forEachRow(func(r *row) {
		n := Node{Name: r.name(colNode), CPU: r.amount(colCPU, Unlimited), Memory: r.amount(colMemory, Unlimited), GPUs: r.nodeGPUs()}
		if line, twice := lines[n.Name]; twice {
			r.fail(colNode, "%.80q is on line %d too", n.Name, line)
		}
		lines[n.Name] = r.line
		if len(labels) > 0 {
			n.Labels = map[string]string{}
		}
		for _, label := range labels {
			n.Labels[label] = r.text(label)
		}
		nodes = append(nodes, n)
	})
	if err != nil {
		return nil, err
	}
	return nodes, nil
}

func (r *row) nodeGPUs() []string {
	gpus, models := int(r.integer(colNodeGPUs, 0, placement.MaxGPUs)), r.list(colModel)
	switch {
	case len(models) == 0:
		return make([]string, gpus)
	case len(models) == 1:
		return slices.Repeat(models, gpus)
	case len(models) != gpus:
		r.fail(colModel, "has %d models for %d GPUs; give one, or one for each", len(models), gpus)
	}
	return models
}

// ReadJobs reads a pod file, in the order of its rows. If timed is set, the file must say when
// each job came and went.
func ReadJobs(path string, timed bool) ([]Job, error) {
	data, err := files.Read(path)
	if err != nil {
		return nil, err
	}
	return parseJobs(path, data, timed)
}

func parseJobs(file string, data []byte, timed bool) ([]Job, error) {
	t, err := openTable(file, data, layout{
		required: []string{colName, colGPUs, colMilli},
		optional: []string{
			colCPU, colMemory, colSpec, colCreated, colScheduled, colDeleted, colMembers, colNamespace, colQueue, colPriority, colWalltime, colTopology,
			colMovable, colThroughput, colUse, colUser,
		},
		maxRows: MaxJobs,
	})
	if err != nil {
		return nil, err
	}
	for _, column := range []string{colCreated, colDeleted} {
		if timed && !t.has(column) {
			return nil, fmt.Errorf("%s: line %d: the header lacks the column %s, which a replay needs", file, t.headerLine, column)
		}
	}
	var jobs []Job
	// unfinished has the start of each job that has no end, by index.
	unfinished, last := map[int]float64{}, 0.0
	err = t.forEachRow(func(r *row) {
		job := r.job()
		start, end := r.times(&job, timed)
		if math.IsNaN(end) {
			unfinished[len(jobs)], end = start, start
		}
		job.Duration, last = end-start, max(last, end)
		jobs = append(jobs, job)
	})
	if err != nil {
		return nil, err
	}
	for i, start := range unfinished {
		jobs[i].Duration = last - start
	}
	return jobs, nil
}

func (r *row) job() Job {
	job := Job{
		Name: r.name(colName), Members: 1, Priority: DefaultPriority,
		CPU: r.amount(colCPU, 0), Memory: r.amount(colMemory, 0),
		GPUs:      int(r.integer(colGPUs, 0, placement.MaxGPUs)),
		Namespace: r.text(colNamespace), User: r.text(colUser), Queue: r.text(colQueue), Topology: r.text(colTopology),
	}
	if job.GPUs > 0 || r.text(colMilli) != "" {
		job.Milli = int(r.integer(colMilli, 0, placement.Whole))
	}
	if (job.GPUs == 0) != (job.Milli == 0) {
		r.fail(colMilli, "is %d, but %s is %d; both or neither must be 0", job.Milli, colGPUs, job.GPUs)
	}
	job.Models = r.list(colSpec)
	slices.Sort(job.Models)
	job.Models = slices.Compact(job.Models)
	if r.text(colMembers) != "" {
		job.Members = int(r.integer(colMembers, 1, MaxMembers))
	}
	if r.text(colPriority) != "" {
		job.Priority = int(r.integer(colPriority, 0, math.MaxInt32))
	}
	job.Walltime = r.seconds(colWalltime, 0)
	if r.text(colUse) != "" {
		job.Use = new(r.number(colUse, 0, 100))
	}
	job.Mobility, job.Throughput = r.mobility(), r.throughput()
	return job
}

func (r *row) seconds(column string, empty float64) float64 {
	if r.text(column) == "" {
		return empty
	}
	return r.number(column, 0, maxSeconds)
}

// times sets the job's arrival, and returns when it ran. The end is NaN if it had none.
func (r *row) times(job *Job, timed bool) (start, end float64) {
	job.Arrival = r.seconds(colCreated, 0)
	if timed {
		job.Arrival = r.number(colCreated, 0, maxSeconds)
	}
	start, end = r.seconds(colScheduled, job.Arrival), r.seconds(colDeleted, math.NaN())
	switch {
	case start < job.Arrival:
		r.fail(colScheduled, "%.40s is before %s", r.raw(colScheduled), colCreated)
	case end < job.Arrival:
		r.fail(colDeleted, "%.40s is before %s", r.raw(colDeleted), colCreated)
	case end < start:
		r.fail(colDeleted, "%.40s is before %s", r.raw(colDeleted), colScheduled)
	}
	return start, end
}
