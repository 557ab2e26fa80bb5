package sacct

import (
	"cmp"
	"fmt"

	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// row is a job, or with batch its script.
type row struct {
	view.Job
	batch bool
}

func (r row) either(job, batch string) string { return view.Either(r.batch, batch, job) }

func (r row) suffix() string { return r.either("", ".batch") }

// share returns what the row has asked for, and of how many nodes. A script has its first node.
func (r row) share() (slurmjob.Node, int) {
	if r.batch && len(r.Request.Nodes) > 0 {
		return r.Request.Nodes[0], 1
	}
	return r.Request.Total(), len(r.Request.Nodes)
}

func (r row) cpus() int64 {
	share, _ := r.share()
	return int64(share.CPUs)
}

func (r row) nodes() int64 {
	_, count := r.share()
	return int64(count)
}

func (r row) allocatedNodes() int64 {
	if r.Started == 0 {
		return 0
	}
	return r.nodes()
}

func (r row) tres() string {
	share, nodes := r.share()
	return r.either(fmt.Sprintf("billing=%d,", share.CPUs), "") + fmt.Sprintf("cpu=%d,", share.CPUs) +
		view.Either(share.GPUs > 0, fmt.Sprintf("gres/gpu=%d,", share.GPUs), "") + fmt.Sprintf("mem=%s,node=%d", r.Size(share.MemoryMiB), nodes)
}

// accountedState has no COMPLETING, as in Slurm's database.
func accountedState(j view.Job) report.SlurmState {
	if j.State == report.SlurmCompleting {
		return report.SlurmRunning
	}
	return j.State
}

// wasStopped reports whether the job was ended from outside.
func (r row) wasStopped() bool {
	return r.State.Ended() && r.State != report.SlurmCompleted && r.State != report.SlurmFailed && r.State != report.SlurmOutOfMemory
}

func (r row) state() string {
	if r.batch && (r.wasStopped() || r.State == report.SlurmFailed && r.Signal != 0) {
		return string(report.SlurmCancelled)
	}
	if r.State == report.SlurmCancelled && r.CancelledBy != "" {
		if uid := r.Users.Of(r.CancelledBy).UID; uid != view.NoID {
			return "CANCELLED by " + uid
		}
	}
	return string(accountedState(r.Job))
}

func (r row) exitCode() string {
	if !r.batch && r.wasStopped() {
		return "0:0"
	}
	// Slurm's sacct drops the highest bit, though its scontrol doesn't.
	return fmt.Sprintf("%d:%d", r.ExitCode&127, r.Signal)
}

func (r row) start() string {
	return r.Time(r.Started, view.Either(r.State.Ended(), "None", unknownTime))
}

// beforeStart returns a time of the job's. The script knows none before its start.
func (r row) beforeStart(seconds int64) string {
	return r.either(r.Time(seconds, unknownTime), r.start())
}

// waited is the seconds from when the job could start until it did.
func (r row) waited() int64 {
	if r.Eligible() == 0 {
		return 0
	}
	return max(0, cmp.Or(r.Started, r.Ended, r.Now)-r.Eligible())
}

func (r row) limit(write func(int64) string) string {
	return view.Limit(r.LimitSeconds, write, view.Either(r.Started == 0, "Partition_Limit", view.Unlimited))
}

func (r row) nodeList() string { return cmp.Or(r.either(r.NodeList(), r.FirstNode()), "None assigned") }
