package scontrol

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
)

const unknown = "Unknown"

func showJobs(ctx context.Context, s *view.Session, words []string) error {
	ids, bad := view.ParseIDs(strings.Join(words, ""))
	if bad != "" {
		return view.Refuse(s.Run, "scontrol_print_job error: Invalid job id specified")
	}
	jobs, found, err := s.Jobs(ctx, report.SlurmQuery{Scope: report.SlurmRecent, Numbers: view.Numbers(ids)})
	if len(ids) > 0 {
		jobs = view.Select(jobs, ids)
	}
	switch {
	case err != nil:
		return err
	case len(found) < len(view.Numbers(ids)):
		return view.Refuse(s.Run, "slurm_load_jobs error: Invalid job id specified")
	case len(jobs) == 0 && len(ids) > 0:
		return view.Refuse(s.Run, "Job %s not found", words[0])
	case len(jobs) == 0 && !s.Has("quiet"):
		fmt.Fprintln(s.Out, "No jobs in the system")
	}
	// As in Slurm, an array begins with the tasks that wait, and goes on with the latest that have started.
	for _, target := range view.Targets(jobs) {
		for _, job := range slices.Backward(target) {
			printRecord(s, jobLines(job, s.Has("details")))
		}
	}
	return nil
}

func jobLines(j view.Job, details bool) (lines []string) {
	add := func(wanted bool, format string, args ...any) {
		if wanted {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	r, total, account, streams := j.Request, j.Request.Total(), j.Users.Of(j.User), j.Streams()
	array := view.Either(j.Indexes == "", "", fmt.Sprintf("ArrayJobId=%s ArrayTaskId=%s ", j.ID, j.TaskIDs())) +
		view.Either(j.Throttle == 0, "", fmt.Sprintf("ArrayTaskThrottle=%d ", j.Throttle))
	nodes := view.Number(len(r.Nodes))
	if len(r.Nodes) > 1 && j.Started == 0 {
		nodes += "-" + nodes
	}
	add(true, "JobId=%s %sJobName=%s", j.RawID(), array, j.Name)
	add(true, "UserId=%s(%s) GroupId=%s(%s) MCS_label=N/A", cmp.Or(j.User, "nobody"), account.UID, account.Group, account.GID)
	add(true, "Priority=%d Nice=%d Account=%s QOS=%s", j.ShownPriority(), r.Nice, view.OrNull(r.Account), j.QOS())
	add(true, "JobState=%s Reason=%s Dependency=%s", j.QueueState(), j.FullReason(), view.OrNull(j.Dependency))
	add(true, "Requeue=%s Restarts=%d BatchFlag=%s Reboot=0 ExitCode=%d:%d", view.Flag(!r.NoRequeue), j.Restarts, view.Flag(!r.Interactive), j.ExitCode, j.Signal)
	add(true, "RunTime=%s TimeLimit=%s TimeMin=N/A", view.Span(j.Elapsed()), view.Limit(j.LimitSeconds, view.Span, view.Unlimited))
	add(true, "SubmitTime=%s EligibleTime=%s", j.Time(j.Submitted, unknown), j.Time(j.Eligible(), unknown))
	add(true, "AccrueTime=%s", j.Time(j.Eligible(), unknown))
	add(true, "StartTime=%s EndTime=%s Deadline=N/A", j.Time(j.Start(), unknown), j.Time(j.End(), unknown))
	add(true, "SuspendTime=None SecsPreSuspend=0 LastSchedEval=%s Scheduler=Main", j.Time(cmp.Or(j.Started, j.Ended, j.Now), unknown))
	add(true, "Partition=%s AllocNode:Sid=%s:0", r.Partition, r.SubmitHost)
	add(true, "ReqNodeList=(null) ExcNodeList=(null)")
	add(true, "NodeList=%s", j.NodeList())
	add(j.FirstNode() != "", "BatchHost=%s", j.FirstNode())
	add(true, "NumNodes=%s NumCPUs=%d NumTasks=%d CPUs/Task=%d ReqB:S:C:T=0:0:*:*", nodes, total.CPUs, total.Tasks, r.CPUsPerTask)
	add(true, "TRES=%s", j.TRES())
	add(true, "Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*")
	for rank, name := range j.Nodes[:min(len(j.Nodes), len(r.Nodes))] {
		n := r.Nodes[rank]
		gres := view.Either(n.GPUs > 0, "gpu:"+view.Number(n.GPUs), view.Either(n.Shards > 0, "shard:"+view.Number(n.Shards), ""))
		add(details, "  Nodes=%s CPUs=%d Mem=%d GRES=%s", name, n.CPUs, n.MemoryMiB, gres)
	}
	add(true, "MinCPUsNode=%d MinMemory%s=%s MinTmpDiskNode=0", j.Least().CPUs, view.Either(r.MemoryPerCPUMiB > 0, "CPU", "Node"), j.Size(j.MinMemory()))
	add(true, "Features=%s DelayBoot=00:00:00", view.OrNull(r.Constraint))
	add(r.Reservation != "", "Reservation=%s", r.Reservation)
	add(true, "OverSubscribe=%s Contiguous=0 Licenses=(null) Network=(null)", j.OverSubscribe())
	add(true, "Command=%s", view.OrNull(r.Command))
	add(true, "WorkDir=%s", r.WorkDir)
	add(r.Comment != "", "Comment=%s ", r.Comment)
	add(!r.Interactive, "StdErr=%s", streams.Error)
	add(!r.Interactive, "StdIn=%s", streams.Input)
	add(!r.Interactive, "StdOut=%s", streams.Output)
	add(true, "Power=")
	add(j.Gres() != "", "TresPerNode=%s", j.Gres())
	return append(lines, "")
}
