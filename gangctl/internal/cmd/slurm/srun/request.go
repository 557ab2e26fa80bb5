package srun

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/member/jobstep/layout"
)

// request returns what the step asks of its job. An option that wasn't typed comes from the job's variables.
func (c *call) request() (r layout.Request, err error) {
	o := c.options
	r = layout.Request{
		Distribution: c.choices.Distribution, Overlap: o.Overlap, Overcommit: o.Overcommit, CPUsPerTask: o.CPUsPerTask,
		MemoryMiB: o.MemoryMiB, MemoryPerCPUMiB: o.MemoryPerCPUMiB, MemoryPerGPUMiB: o.MemoryPerGPUMiB,
		CapMemory: !o.Typed("mem") && !o.Typed("mem-per-cpu") && !o.Typed("mem-per-gpu"),
	}
	if o.CPUsPerTask == 0 {
		r.CPUsPerGPU = o.CPUsPerGPU
	}
	r.Exact = o.Exact || o.Typed("exclusive") || r.CPUsPerTask > 0 || r.CPUsPerGPU > 0
	c.askForGPUs(&r)
	if err := cmp.Or(c.checkGPUType(), c.askForNodes(&r), c.askForTasks(&r)); err != nil {
		return r, err
	}
	// A step takes over the job's --cpus-per-task, unless that leaves no room for its tasks, as Slurm 22.05 would allow.
	if inherited, _ := strconv.Atoi(c.env.Get("SLURM_CPUS_PER_TASK")); r.CPUsPerTask == 0 && inherited > 0 && !o.Typed("cpus-per-gpu") {
		wider := r
		wider.CPUsPerTask, wider.CPUsPerGPU, wider.Exact = inherited, 0, true
		if layout.Check(c.job.Nodes, wider) == nil {
			r = wider
		}
	}
	return r, nil
}

// askForGPUs lets any typed way of asking replace those of the job. The job's own sums mean all that a node has.
func (c *call) askForGPUs(r *layout.Request) {
	o := c.options
	typed := slices.ContainsFunc([]string{"gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"}, o.Typed)
	r.TasksPerGPU, r.NoGPUs, r.Shards = o.TasksPerGPU, o.NoGres, o.Shards.Count
	if !typed || o.Typed("gpus-per-task") {
		r.GPUsPerTask = o.GPUsPerTask.Count
	}
	if o.Typed("gpus") {
		r.GPUs = o.GPUs.Count
	}
	if o.Typed("gpus-per-node") {
		r.GPUsPerNode = o.GPUsPerNode.Count
	} else if o.Typed("gpus-per-socket") {
		r.GPUsPerNode = o.GPUsPerSocket.Count * max(o.SocketsPerNode, 1)
	}
	if typed && r.GPUs+r.GPUsPerNode+r.GPUsPerTask+r.Shards+o.MPSPercent.Count == 0 {
		r.NoGPUs = true
	}
}

// checkGPUType compares a step's type with the job's, which all GPUs of the job have.
func (c *call) checkGPUType() error {
	o := c.options
	switch wanted := cmp.Or(o.GPUs.Type, o.GPUsPerNode.Type, o.GPUsPerTask.Type, o.GPUsPerSocket.Type, o.Shards.Type); {
	case wanted == "" || strings.EqualFold(wanted, c.job.GPUType):
	case c.job.GPUType != "":
		return fmt.Errorf("the job's GPUs are of the type %s, and not %s\n%w", c.job.GPUType, wanted, c.unable(layout.ErrGPUs))
	default:
		c.Warn("the GPU type %s is ignored: the job has asked for GPUs of any type", wanted)
	}
	if o.Typed("gres") && o.MPSPercent.Count > 0 {
		c.Warn("--gres=mps is ignored: a step gets all of its job's share, which only shards divide")
	}
	return nil
}

// ranks returns those of some hosts, and the first host that is none of the job's.
func (c *call) ranks(hosts []string) (ranks []int, unknown string) {
	for _, host := range hosts {
		if rank := max(slices.Index(c.job.Hosts, host), slices.Index(c.job.NodeNames, host)); rank >= 0 {
			ranks = append(ranks, rank)
		} else {
			unknown = cmp.Or(unknown, host)
		}
	}
	return ranks, unknown
}

func distinct(ranks []int) []int { return slices.Compact(slices.Sorted(slices.Values(ranks))) }

//nolint:staticcheck // The errors are in Slurm's words.
func (c *call) askForNodes(r *layout.Request) error {
	o, all := c.options, len(c.job.Nodes)
	var unknown string
	if r.Include, unknown = c.ranks(o.NodeList); unknown != "" {
		return fmt.Errorf("%s is none of the job's nodes\n%w", unknown, c.unable(layout.ErrNodes))
	}
	r.Exclude, _ = c.ranks(o.Exclude) // Any other host is avoided anyway.
	usable, required := all-len(distinct(r.Exclude)), len(distinct(r.Include))
	r.MinNodes, r.MaxNodes = o.Nodes, o.MaxNodes
	switch {
	case r.Distribution.Way == layout.Arbitrary && required == 0:
		return o.Errorf("distribution", "it needs --nodelist, with a node for each task")
	case r.Distribution.Way == layout.Arbitrary:
		r.MinNodes, r.MaxNodes = required, required
	case !o.Has("nodes"):
		r.MinNodes = cmp.Or(required, usable-o.Relative)
		r.MaxNodes = r.MinNodes
	case o.Typed("nodes") && required > r.MaxNodes:
		// As in newer releases of Slurm, the step then runs on some of those nodes.
		for rank := range all {
			if !slices.Contains(r.Include, rank) {
				r.Exclude = append(r.Exclude, rank)
			}
		}
		r.Include = nil
	}
	if r.MinNodes > usable && (o.Typed("nodes") || cmp.Or(o.Tasks, all) > usable) {
		return fmt.Errorf("Only allocated %d nodes asked for %d", usable, r.MinNodes)
	}
	return nil
}

func (c *call) askForTasks(r *layout.Request) error {
	o := c.options
	r.Tasks, r.TasksPerNode = o.Tasks, max(o.TasksPerNode, 1)
	switch {
	case r.Distribution.Way == layout.Arbitrary:
		if o.Typed("ntasks") && o.Tasks != len(r.Include) {
			return o.Errorf("ntasks", "an arbitrary distribution has a task for each of the %d entries of --nodelist", len(r.Include))
		}
		r.Tasks = len(r.Include)
	case o.Typed("ntasks-per-gpu") && !o.Typed("ntasks"):
		gpus := 0
		for _, node := range c.job.Nodes[:min(r.MaxNodes, len(c.job.Nodes))] {
			gpus += cmp.Or(r.GPUsPerNode, node.GPUs)
		}
		if r.Tasks = cmp.Or(r.GPUs, gpus) * o.TasksPerGPU; r.Tasks == 0 {
			return c.unable(layout.ErrGPUs)
		}
	}
	if r.Tasks > 0 && r.Tasks < r.MinNodes {
		c.tell("Warning: can't run %d processes on %d nodes, setting nnodes to %[1]d", r.Tasks, r.MinNodes)
	}
	// Each node needs a task, and a GPU if those are counted.
	r.MaxNodes = min(r.MaxNodes, cmp.Or(r.Tasks, r.MaxNodes))
	if r.GPUs > 0 && !o.Typed("nodes") {
		r.MaxNodes = min(r.MaxNodes, r.GPUs)
	}
	r.MinNodes = min(r.MinNodes, r.MaxNodes)
	if r.GPUs > 0 && r.GPUs < r.MinNodes {
		return c.unable(layout.ErrGPUs)
	}
	if o.Has("ntasks-per-node") && r.Tasks > o.TasksPerNode && r.Tasks/max(r.MinNodes, 1) != o.TasksPerNode && (o.Typed("ntasks-per-node") || o.Typed("ntasks") || o.Typed("nodes")) {
		c.tell("Warning: can't honor --ntasks-per-node set to %d which doesn't match the requested tasks %d with the number of requested nodes %d. "+
			"Ignoring --ntasks-per-node.", o.TasksPerNode, r.Tasks, r.MinNodes)
	}
	return c.applyRelative(r)
}

func (c *call) applyRelative(r *layout.Request) error {
	switch o, all := c.options, len(c.job.Nodes); {
	case !o.Has("relative"):
	case o.NodeList != nil || o.Exclude != nil:
		return errors.New("--relative goes with neither --nodelist nor --exclude")
	case o.Relative+max(r.MinNodes, 1) > all:
		return fmt.Errorf("--relative and --nodes option incompatible with count of allocated nodes (%d+%d>%d)", o.Relative, r.MinNodes, all)
	default:
		for i := range r.MinNodes {
			r.Include = append(r.Include, o.Relative+i)
		}
		r.MaxNodes = r.MinNodes
	}
	return nil
}

func (c *call) unable(cause error) error {
	return fmt.Errorf("Unable to create step for job %d: %w", c.job.Facts.JobID, cause) //nolint:staticcheck // These are Slurm's words.
}
