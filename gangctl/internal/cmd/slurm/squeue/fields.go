package squeue

import (
	"cmp"
	"fmt"
	"math"

	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
)

type (
	job   = view.Job
	field = view.Field[job]
)

const (
	notApplicable = "N/A"
	null          = "(null)"
)

// fields begins with those that have letters, in the order of %all. One that is fixed is about something that no job
// can ask for here.
var fields = view.Fields[job]{
	text("a", "account", "ACCOUNT", func(j job) string { return view.OrNull(j.Request.Account) }),
	text("b", "tres-per-node gres", "TRES_PER_NODE", func(j job) string { return cmp.Or(j.Gres(), notApplicable) }),
	number("c", "mincpus", "MIN_CPUS", func(j job) int { return j.Least().CPUs }),
	fixed("d", "mintmpdisk", "MIN_TMP_DISK", "0"),
	text("e", "endtime", "END_TIME", endTime).SortedBy(view.By(func(j job) int64 { return orLast(j.End()) })),
	text("f", "feature", "FEATURES", func(j job) string { return view.OrNull(j.Request.Constraint) }),
	text("g", "groupname", "GROUP", func(j job) string { return j.Users.Of(j.User).Group }),
	text("h", "oversubscribe", "OVER_SUBSCRIBE", job.OverSubscribe),
	text("i", "jobarrayid", "JOBID", job.FullID).SortedBy(view.CompareIDs),
	text("j", "name", "NAME", func(j job) string { return j.Name }),
	text("k", "comment", "COMMENT", func(j job) string { return view.OrNull(j.Request.Comment) }),
	text("l", "timelimit", "TIME_LIMIT", timeLimit).AsDuration().SortedBy(view.By(func(j job) int64 { return orLast(j.LimitSeconds) })),
	text("m", "minmemory", "MIN_MEMORY", func(j job) string { return j.Size(j.MinMemory()) }).SortedBy(view.By(job.MinMemory)),
	fixed("n", "reqnodes", "REQ_NODES", ""),
	text("o", "command", "COMMAND", func(j job) string { return view.OrNull(j.Request.Command) }),
	text("p", "priority", "PRIORITY", func(j job) string { return fmt.Sprintf("%.14f", float64(j.ShownPriority())/math.MaxUint32) }).SortedBy(byPriority),
	text("q", "qos", "QOS", job.QOS),
	text("r", "reason", "REASON", job.FullReason),
	fixed("s", "", "", ""),
	text("t", "statecompact", "ST", func(j job) string { return view.ShortState(j.QueueState()) }),
	text("u", "username", "USER", func(j job) string { return cmp.Or(j.User, "nobody") }),
	text("v", "reservation", "RESERVATION", func(j job) string { return view.OrNull(j.Request.Reservation) }),
	fixed("w", "wckey", "WCKEY", null),
	fixed("x", "excnodes", "EXC_NODES", ""),
	number("y", "nice", "NICE", func(j job) int { return j.Request.Nice }),
	fixed("z", "sct", "S:C:T", "*:*:*"),
	text("A", "jobid", "JOBID", job.RawID).SortedBy(view.By(func(j job) int64 { return j.Number })),
	text("B", "batchhost", "EXEC_HOST", func(j job) string { return cmp.Or(j.FirstNode(), "n/a") }),
	number("C", "numcpus", "CPUS", cpus),
	number("D", "numnodes", "NODES", nodes),
	text("E", "dependency", "DEPENDENCY", func(j job) string { return view.OrNull(j.Dependency) }),
	text("F", "arrayjobid", "ARRAY_JOB_ID", func(j job) string { return j.ID }).SortedBy(view.By(job.ArrayNumber)),
	text("G", "groupid", "GROUP", func(j job) string { return j.Users.Of(j.User).GID }),
	fixed("H", "sockets", "SOCKETS_PER_NODE", "*"),
	fixed("I", "cores", "CORES_PER_SOCKET", "*"),
	fixed("J", "threads", "THREADS_PER_CORE", "*"),
	text("K", "arraytaskid", "ARRAY_TASK_ID", func(j job) string { return cmp.Or(j.TaskIDs(), notApplicable) }).SortedBy(view.By(job.FirstIndex)),
	text("L", "timeleft", "TIME_LEFT", timeLeft).AsDuration().SortedBy(view.By(func(j job) int64 { return orLast(j.LimitSeconds) - j.Elapsed() })),
	text("M", "timeused", "TIME", func(j job) string { return view.ShortSpan(j.Elapsed()) }).AsDuration().SortedBy(view.By(job.Elapsed)),
	text("N", "nodelist", "NODELIST", job.NodeList).SortedBy(byNodes),
	fixed("O", "contiguous", "CONTIGUOUS", "0"),
	text("P", "partition", "PARTITION", func(j job) string { return j.Request.Partition }),
	number("Q", "prioritylong", "PRIORITY", job.ShownPriority).SortedBy(byPriority),
	text("R", "reasonlist", "NODELIST(REASON)", nodesOrReason),
	moment("S", "starttime", "START_TIME", job.Start),
	text("T", "state", "STATE", func(j job) string { return string(j.QueueState()) }),
	text("U", "userid", "UID", func(j job) string { return j.Users.Of(j.User).UID }),
	moment("V", "submittime", "SUBMIT_TIME", func(j job) int64 { return j.Submitted }),
	fixed("W", "licenses", "LICENSES", null),
	fixed("X", "corespec", "CORE_SPEC", notApplicable),
	fixed("Y", "schednodes", "SCHEDNODES", null),
	text("Z", "workdir", "WORK_DIR", func(j job) string { return j.Request.WorkDir }),

	moment("", "accruetime", "ACCRUE_TIME", job.Eligible),
	text("", "allocnodes", "ALLOC_NODES", func(j job) string { return j.Request.SubmitHost }),
	text("", "batchflag", "BATCH_FLAG", func(j job) string { return view.Flag(!j.Request.Interactive) }),
	text("", "cluster", "CLUSTER", func(j job) string { return j.Request.Cluster }),
	number("", "cpus-per-task", "CPUS_PER_TASK", func(j job) int { return j.Request.CPUsPerTask }),
	moment("", "eligibletime", "ELIGIBLE_TIME", job.Eligible),
	number("", "exit_code", "EXIT_CODE", func(j job) int { return j.ExitCode<<8 | j.Signal }),
	number("", "maxcpus", "MAX_CPUS", cpus),
	number("", "maxnodes", "MAX_NODES", nodes),
	number("", "numtasks", "TASKS", func(j job) int { return j.Request.Total().Tasks }),
	number("", "pendingtime", "PENDING_TIME", func(j job) int { return int(max(0, cmp.Or(j.Started, j.Ended, j.Now)-j.Submitted)) }),
	text("", "requeue", "REQUEUE", func(j job) string { return view.Flag(!j.Request.NoRequeue) }),
	number("", "restartcnt", "RESTART_COUNT", func(j job) int { return j.Restarts }),
	text("", "stdin", "STDIN", func(j job) string { return j.Streams().Input }),
	text("", "stdout", "STDOUT", func(j job) string { return j.Streams().Output }),
	text("", "stderr", "STDERR", func(j job) string { return j.Streams().Error }),
	text("", "tres tres-alloc", "TRES_ALLOC", job.TRES),
	fixed("", "tres-per-job", "TRES_PER_JOB", notApplicable),
	fixed("", "tres-per-socket", "TRES_PER_SOCKET", notApplicable),
	fixed("", "tres-per-task", "TRES_PER_TASK", notApplicable),
	fixed("", "admin_comment", "ADMIN_COMMENT", null),
	fixed("", "system_comment", "SYSTEM_COMMENT", null),
	fixed("", "deadline", "DEADLINE", notApplicable),
	fixed("", "hetjobid", "HET_JOB_ID", notApplicable),
	fixed("", "hetjoboffset", "HET_JOB_OFFSET", notApplicable),
	fixed("", "network", "NETWORK", null),
}

var (
	text   = view.TextField[job]
	fixed  = view.FixedField[job]
	number = view.NumberField[job]
)

func moment(letter, names, header string, seconds func(job) int64) field {
	return text(letter, names, header, func(j job) string { return j.Time(seconds(j), notApplicable) }).
		SortedBy(view.By(func(j job) int64 { return orLast(seconds(j)) }))
}

// orLast makes a time that is unknown, or without limit, sort after all others.
func orLast(seconds int64) int64 { return cmp.Or(seconds, math.MaxInt64) }

// byPriority takes a job that is further ahead in line to have the higher one, as it would in Slurm.
func byPriority(a, b job) int {
	place := func(j job) int64 { return orLast(int64(j.Position)) }
	return cmp.Or(cmp.Compare(a.ShownPriority(), b.ShownPriority()), cmp.Compare(place(b), place(a)))
}

func byNodes(a, b job) int { return view.CompareHosts(a.FirstNode(), b.FirstNode()) }

func cpus(j job) int { return j.Request.Total().CPUs }

func nodes(j job) int { return len(j.Request.Nodes) }

func timeLimit(j job) string { return view.Limit(j.LimitSeconds, view.ShortSpan, view.Unlimited) }

func timeLeft(j job) string {
	return view.Either(j.LimitSeconds == 0, view.Unlimited, view.ShortSpan(j.LimitSeconds-j.Elapsed()))
}

func endTime(j job) string {
	return j.Time(j.End(), view.Either(j.Start() == 0, notApplicable, "NONE"))
}

func nodesOrReason(j job) string {
	switch j.QueueState() {
	case report.SlurmPending, report.SlurmFailed, report.SlurmTimeout, report.SlurmOutOfMemory:
		return "(" + j.FullReason() + ")"
	}
	return j.NodeList()
}
