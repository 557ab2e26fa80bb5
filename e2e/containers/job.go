//go:build docker || podman

package containers

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
)

// Idle ends a script that stays until its task is stopped, and handles its traps meanwhile.
const Idle = "\ntrap exit TERM; while :; do sleep 1 & wait; done"

// Job is a held batch job of one group. The fields that start with In hold HCL for the block that they name.
type Job struct {
	Name                   string
	Members                int
	InJob, InMeta, InGroup string
	// Main is the task "main", and Others has further tasks by name.
	Main   Task
	Others map[string]Task
}

// Task is a container that runs "report" and then Script.
type Task struct {
	Milli                         int
	Script                        string
	InTask, InConfig, InResources string
}

// SubmitJob submits a job.
func (r Rig) SubmitJob(job Job) {
	tasks := r.taskHCL("main", job.Main)
	for name, task := range job.Others {
		tasks += r.taskHCL(name, task)
	}
	r.Submit(fmt.Sprintf(`
job %q {
  type = "batch"
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
  %s
  meta {
    %s
  }
  group "main" {
    count = %d
    %s
    %s
  }
}`, job.Name, job.InJob, job.InMeta, cmp.Or(job.Members, 1), job.InGroup, tasks))
}

// Launch submits a job, and returns its members once it runs.
func (r Rig) Launch(job Job) []harness.Member {
	r.T().Helper()
	r.SubmitJob(job)
	status := r.WaitState(job.Name, "running", "failed", "invalid")
	require.Equal(r.T(), "running", status.State, status.JSON)
	require.Len(r.T(), status.Members, cmp.Or(job.Members, 1))
	return status.Members
}

func (r Rig) taskHCL(name string, task Task) string {
	if task.Milli > 0 {
		task.InResources += fmt.Sprintf("\ndevice \"nvidia/milligpu\" { count = %d }", task.Milli)
	}
	return fmt.Sprintf(`
task %q {
  driver = %q
  config {
    image   = %q
    command = "/bin/sh"
    args    = ["-c", %q]
    %s
    %s
  }
  %s
  resources {
    memory = 64
    %s
  }
}
`, name, r.Engine.Driver, Image, "report\n"+task.Script, r.Engine.TaskConfig, task.InConfig, task.InTask, task.InResources)
}

// Report is what a container saw: its variables, and under "NODES" the names of its GPUs' device nodes.
type Report map[string]string

// podmanPrefix starts each line of a log of Podman's.
var podmanPrefix = regexp.MustCompile(`(?m)^\S+ stdout F `)

// ParseReport reads the output of the image's program "report".
func ParseReport(output string) Report {
	report := Report{}
	output, _, _ = strings.Cut(podmanPrefix.ReplaceAllString(output, ""), "reported\n")
	for line := range strings.SplitSeq(output, "\n") {
		if key, value, found := strings.Cut(line, "="); found {
			report[key] = value
		}
	}
	return report
}

// WaitReport returns a task's report.
func (r Rig) WaitReport(allocID, task string) Report {
	r.T().Helper()
	return ParseReport(r.WaitStdout(allocID, task, "reported\n"))
}

// UUIDs returns those of a member's GPUs, in the order of the GPUs' indexes.
func UUIDs(member harness.Member) []string {
	var uuids []string
	for _, gpu := range GPUs {
		if slices.ContainsFunc(member.GPUs, func(share harness.GPU) bool { return share.UUID == gpu.UUID }) {
			uuids = append(uuids, gpu.UUID)
		}
	}
	return uuids
}

// Index returns that of the GPU with a UUID, or -1.
func Index(uuid string) int {
	return slices.IndexFunc(GPUs, func(gpu gputest.GPU) bool { return gpu.UUID == uuid })
}

// CheckGPUs asserts that a container has exactly the device nodes and the variables of its member's
// GPUs, of which it must have a share of each of wantMilli.
func (r Rig) CheckGPUs(member harness.Member, report Report, wantMilli ...int) {
	t := r.T()
	t.Helper()
	uuids := UUIDs(member)
	require.Len(t, uuids, len(wantMilli))
	var milli []string
	for _, share := range wantMilli {
		milli = append(milli, strconv.Itoa(share))
	}
	r.CheckNodes(report, uuids)
	assert.Equal(t, strings.Join(uuids, ","), report[names.EnvCUDADevices])
	assert.Equal(t, strings.Join(milli, ","), report[names.EnvGPUMilli])
}

// CheckNodes asserts that a container has the device nodes of exactly these GPUs.
func (r Rig) CheckNodes(report Report, uuids []string) {
	r.T().Helper()
	var nodes []string
	for _, uuid := range uuids {
		nodes = append(nodes, DeviceNode(Index(uuid)))
	}
	require.Contains(r.T(), report, "NODES")
	assert.ElementsMatch(r.T(), nodes, strings.Fields(report["NODES"]), "device nodes")
}
