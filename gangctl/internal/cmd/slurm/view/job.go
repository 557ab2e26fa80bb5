package view

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/site"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
	"caravan/gangctl/internal/slurmjob/hostlist"
)

// Job is an entry of the controller's answer, with what it takes to write its fields.
type Job struct {
	*report.SlurmJob
	*Style
	// cut says that the user has named only some of the Folded tasks.
	cut bool
}

// Style is what all entries of one answer share.
type Style struct {
	Clock
	Size  func(mib int) string
	Users Users
}

// Jobs returns the entries of an answer, and sets the style's clock.
func (s *Style) Jobs(answer *report.SlurmJobs) []Job {
	s.Now = answer.Now
	jobs := make([]Job, len(answer.Jobs))
	for i := range jobs {
		jobs[i] = Job{SlurmJob: &answer.Jobs[i], Style: s}
	}
	return jobs
}

// QOS is the job's.
func (j Job) QOS() string { return cmp.Or(j.Request.QOS, site.UsualQOS) }

// QueueState is the state as squeue and scontrol give it. For sacct a job that is exiting has ended already.
func (j Job) QueueState() report.SlurmState {
	if j.Exiting {
		return report.SlurmCompleting
	}
	return j.State
}

// FullReason is why the job waits, or why it has failed.
func (j Job) FullReason() string {
	switch {
	case j.State == report.SlurmTimeout:
		return "TimeLimit"
	case j.State == report.SlurmOutOfMemory:
		return "OutOfMemory"
	case j.State == report.SlurmNodeFail:
		return "NodeDown"
	case j.State == report.SlurmFailed && j.ExitCode != 0:
		return "NonZeroExitCode"
	case j.State == report.SlurmFailed:
		return "JobLaunchFailure"
	}
	return cmp.Or(j.Reason, "None")
}

// ShownPriority is 0 for a job that is held.
func (j Job) ShownPriority() int {
	if j.IsHeld() {
		return 0
	}
	return j.Priority
}

// Elapsed is the seconds for which the latest attempt has run.
func (j Job) Elapsed() int64 {
	if j.Started == 0 {
		return 0
	}
	return max(0, cmp.Or(j.Ended, j.Now)-j.Started)
}

// Start is when the job has started or is expected to, or 0. One that ended while it waited has its end.
func (j Job) Start() int64 {
	if j.State == report.SlurmPending && j.Begin > j.Now {
		return max(j.Begin, j.Expected)
	}
	return cmp.Or(j.Started, j.Ended, j.Expected)
}

// End is when the job has ended or reaches its time limit, or 0.
func (j Job) End() int64 {
	if j.Ended != 0 || j.Start() == 0 || j.LimitSeconds == 0 {
		return j.Ended
	}
	return j.Start() + j.LimitSeconds
}

// Eligible is from when the job could start, or 0 while it is held or waits for another.
func (j Job) Eligible() int64 {
	if j.Started == 0 && (j.Reason == report.SlurmHeld || strings.HasPrefix(j.Reason, "Dependency") || j.Reason == "JobArrayTaskLimit") {
		return 0
	}
	return max(j.Submitted, j.Begin)
}

// NodeList is the job's nodes as a host list.
func (j Job) NodeList() string { return hostlist.Compress(j.Nodes) }

// FirstNode is the node that runs the script, or "".
func (j Job) FirstNode() string {
	if len(j.Nodes) == 0 {
		return ""
	}
	return j.Nodes[0]
}

// Least returns the least that the job has on any of its nodes.
func (j Job) Least() (least slurmjob.Node) {
	for i, n := range j.Request.Nodes {
		if i == 0 {
			least = n
		}
		least.CPUs, least.MemoryMiB = min(least.CPUs, n.CPUs), min(least.MemoryMiB, n.MemoryMiB)
		least.GPUs, least.Shards = min(least.GPUs, n.GPUs), min(least.Shards, n.Shards)
	}
	return least
}

// MinMemory is the memory as it was asked for: by the CPU, or else by the node.
func (j Job) MinMemory() int { return cmp.Or(j.Request.MemoryPerCPUMiB, j.Least().MemoryMiB) }

// Gres is what the job has of GPUs on each node, as in gres:gpu:h100:2, or "".
func (j Job) Gres() string {
	least, kind := j.Least(), "gres:gpu:"
	if least.Shards > 0 {
		kind = "gres:shard:"
	}
	if least.GPUs+least.Shards == 0 {
		return ""
	}
	return kind + Either(j.Request.GPUType != "", j.Request.GPUType+":", "") + Number(least.GPUs+least.Shards)
}

// TRES is all that the job asks for, as squeue and scontrol write it.
func (j Job) TRES() string {
	total := j.Request.Total()
	text := fmt.Sprintf("cpu=%d,mem=%s,node=%d,billing=%d", total.CPUs, j.Size(total.MemoryMiB), len(j.Request.Nodes), total.CPUs)
	return text + Either(total.GPUs > 0, ",gres/gpu="+Number(total.GPUs), "")
}

// OverSubscribe says whether other jobs may share the nodes.
func (j Job) OverSubscribe() string { return Either(j.Request.Exclusive, "NO", "OK") }

// Streams are the paths of a script's standard streams.
type Streams struct{ Input, Output, Error string }

// Streams leaves %N in the paths of a job that has no node yet.
func (j Job) Streams() Streams {
	facts := slurmjob.FileFacts{
		JobID: j.Number, ArrayID: j.ArrayNumber(), Index: slurmjob.NoIndex, Name: j.Name, User: j.User, Node: cmp.Or(j.FirstNode(), "%N"), Step: "batch",
	}
	if j.Indexes != "" && !j.Folded {
		facts.Index = int64(j.FirstIndex())
	}
	resolve := func(pattern string) string {
		name := slurmjob.FileName(pattern, facts)
		return Either(path.IsAbs(name) || name == "", name, path.Join(j.Request.WorkDir, name))
	}
	return Streams{resolve(cmp.Or(j.Request.Input, "/dev/null")), resolve(j.Request.Output), resolve(cmp.Or(j.Request.Error, j.Request.Output))}
}
