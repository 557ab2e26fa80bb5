package srun

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/member/jobstep/layout"
	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/slurmjob"
	"caravan/gangctl/internal/slurmjob/hostlist"
	"caravan/internal/gate"
)

// launches returns what each node of the booked step is to start.
func (c *call) launches(request layout.Request, dir string, files *streams, programs programTable) ([]jobstep.Launch, error) {
	o, parts := c.options, c.job.Placement.Parts
	common := jobstep.Launch{
		Step: c.stepID(), Argv: c.Words, Dir: dir, Path: c.env.Get("PATH"), Limits: jobstep.OwnLimits(),
		Append: o.OpenMode == "append", Unbuffered: o.Unbuffered, PMI: c.servesPMI(),
	}
	if o.Label {
		common.LabelWidth = len(strconv.Itoa(c.job.Placement.Tasks() - 1))
	}
	env, binding := c.stepEnv(request, common.Limits), c.choices.Binding
	if !o.Has("gpu-bind") {
		binding = layout.Binding{PerTask: request.GPUsPerTask, TasksPerGPU: request.TasksPerGPU}
	}
	launches := make([]jobstep.Launch, len(parts))
	for i, part := range parts {
		launch := common
		launch.Host, launch.Shards = c.job.Hosts[part.Node], part.Shards
		ofNode := jobstep.NodeVariables(launch.Host, c.job.Facts.User, part.CPUs, len(part.GPUs), part.Shards)
		ofNode.Set(i, "NODEID")
		ofNode.Set(joinNumbers(part.Tasks), "GTIDS")
		launch.Env = env.With(ofNode...)
		for local, id := range part.Tasks {
			task, err := c.task(id, local, programs)
			if err != nil {
				return nil, err
			}
			if task.GPUs, err = binding.GPUs(part.GPUs, local); err != nil {
				return nil, o.Errorf("gpu-bind", "%w", err)
			}
			files.assign(&task, c.facts(i, id))
			launch.Tasks = append(launch.Tasks, task)
		}
		launches[i] = launch
	}
	return launches, nil
}

func (c *call) task(id, local int, programs programTable) (task jobstep.Task, err error) {
	var own jobstep.Variables
	own.Set(id, "PROCID")
	own.Set(local, "LOCALID")
	task = jobstep.Task{ID: id, Env: own}
	if tasks := c.job.Placement.Tasks(); c.servesPMI() {
		task.Env = append(task.Env, fmt.Sprint("PMI_RANK=", id), fmt.Sprint("PMI_SIZE=", tasks), "PMI_JOBID="+c.stepID())
		if tasks > 1 {
			task.Env = append(task.Env, jobstep.RefuseOpenMPI)
		}
	}
	if c.options.MultiProg {
		if task.Argv = programs.commandOf(id); task.Argv == nil {
			return task, fmt.Errorf("Configuration file %s invalid, no record for task id %d", c.Words[0], id) //nolint:staticcheck // These are Slurm's words.
		}
		task.Argv = append(task.Argv, c.Words[1:]...)
	}
	return task, nil
}

// servesPMI is false for a shell and for the daemons of mpirun, whose own children would take srun's world for theirs.
func (c *call) servesPMI() bool {
	daemons := []string{"orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy", "pmi_proxy"}
	return c.choices.PMI && (c.options.Has("mpi") || !c.options.PTY) && !slices.Contains(daemons, filepath.Base(c.Words[0]))
}

// facts returns what a file's pattern can name, for one task in a part of the step.
func (c *call) facts(part, task int) slurmjob.FileFacts {
	facts := c.job.Facts
	facts.Step, facts.Node, facts.NodeID, facts.Task = strconv.Itoa(c.job.Step), c.job.Hosts[c.job.Placement.Parts[part].Node], part, task
	return facts
}

// stepEnv returns the environment that all tasks share.
func (c *call) stepEnv(request layout.Request, limits jobstep.Limits) step.Env {
	o, placement := c.options, c.job.Placement
	var hosts []string
	var counts []int
	for _, part := range placement.Parts {
		hosts, counts = append(hosts, c.job.Hosts[part.Node]), append(counts, len(part.Tasks))
	}
	var v jobstep.Variables
	v.Set(c.job.Step, "STEP_ID", "STEPID")
	v.Set(hostlist.Compress(hosts), "STEP_NODELIST")
	v.Set(len(hosts), "STEP_NUM_NODES")
	v.Set(placement.Tasks(), "STEP_NUM_TASKS")
	v.Set(jobstep.Counts(counts), "STEP_TASKS_PER_NODE")
	v.Set(cmp.Or(c.env.Get(gate.EnvAddress), c.env.Get(slurmjob.EnvNodeAddress)), "LAUNCH_NODE_IPADDR", "SRUN_COMM_HOST")
	v.Set(fmt.Sprintf("%04o", limits.Umask), "UMASK")
	if !o.PreserveEnv {
		v.Set(len(hosts), "NNODES")
		v.Set(placement.Tasks(), "NTASKS", "NPROCS")
		v.Set(jobstep.Counts(counts), "TASKS_PER_NODE")
	}
	switch way := request.Distribution.Way; {
	case way == layout.Plane:
		v.Set(o.Distribution, "DISTRIBUTION")
		v.Set(request.Distribution.PlaneSize, "DIST_PLANESIZE")
	case way == "" && placement.Tasks() <= len(hosts):
		v.Set(layout.Cyclic, "DISTRIBUTION")
	case way != layout.Arbitrary:
		v.Set(cmp.Or(way, layout.Block), "DISTRIBUTION")
	}
	if o.CPUsPerTask > 0 {
		v.Set(o.CPUsPerTask, "CPUS_PER_TASK")
	}
	if o.Typed("job-name") {
		v.Set(o.Name, "JOB_NAME")
	}
	if o.Label {
		v.Set(1, "LABELIO")
	}
	// What describes the surrounding script or step is set anew for each task, where it applies.
	passed := slices.DeleteFunc(o.Export.Apply(c.env), jobstep.DescribesTask)
	return step.Env(c.job.Variables).With(passed...).With(v...)
}

func joinNumbers(numbers []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ",")
}
