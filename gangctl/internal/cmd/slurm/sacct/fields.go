package sacct

import (
	"cmp"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/view"
)

const (
	unknownTime = "Unknown"
	noSpan      = "00:00:00"

	standardFormat = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
	briefFormat    = "JobID,State,ExitCode"
	longFormat     = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS," +
		"MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq," +
		"ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead," +
		"MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,ReqTRES,AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode," +
		"TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode," +
		"TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot"
)

// fields has those of Slurm 22.05 in its order, which decides what a short name means, and then some of later releases.
var fields = []field[row]{
	text("Account", 10, func(r row) string { return r.Request.Account }),
	fixed("AdminComment", 15, "", ""),
	number("AllocCPUS", 10, row.cpus),
	number("AllocNodes", 10, row.allocatedNodes),
	text("AllocTRES", 10, func(r row) string { return view.Either(r.Started == 0, "", r.tres()) }),
	unknown("AssocID", 7), unknown("AveCPU", 10), unknownAs("AveCPUFreq", 10, "", "0"), unknown("AveDiskRead", 14),
	unknown("AveDiskWrite", 14), unknown("AvePages", 10), unknown("AveRSS", 10), unknown("AveVMSize", 10),
	fixed("BlockID", 16, "", ""),
	text("Cluster", 10, func(r row) string { return r.Request.Cluster }),
	ofJob(text("Comment", 14, func(r row) string { return r.Request.Comment })),
	ofJob(text("Constraints", 19, func(r row) string { return r.Request.Constraint })),
	unknownAs("ConsumedEnergy", 14, "", "0"), unknownAs("ConsumedEnergyRaw", 17, "", "0"),
	fixed("Container", 19, "", ""),
	span("CPUTime", func(r row) int64 { return r.Elapsed() * r.cpus() }),
	number("CPUTimeRAW", 10, func(r row) int64 { return r.Elapsed() * r.cpus() }),
	unknown("DBIndex", -10), unknownAs("DerivedExitCode", 15, "0:0", ""),
	span("Elapsed", row.Elapsed),
	number("ElapsedRaw", 10, row.Elapsed),
	moment("Eligible", func(r row) string { return r.beforeStart(r.Eligible()) }),
	moment("End", func(r row) string { return r.Time(r.Ended, unknownTime) }),
	text("ExitCode", 8, row.exitCode),
	unknown("Flags", 19),
	ofJob(text("GID", 6, func(r row) string { return r.Users.Of(r.User).GID })),
	ofJob(text("Group", 9, func(r row) string { return r.Users.Of(r.User).Group })),
	text("JobID", -12, func(r row) string { return r.FullID() + r.suffix() }),
	text("JobIDRaw", -12, func(r row) string { return r.RawID() + r.suffix() }),
	text("JobName", 10, func(r row) string { return r.either(r.Name, "batch") }),
	fixed("Layout", 9, "", "Unknown"),
	unknown("MaxDiskRead", 12), unknown("MaxDiskReadNode", 15), unknown("MaxDiskReadTask", 15),
	unknown("MaxDiskWrite", 12), unknown("MaxDiskWriteNode", 16), unknown("MaxDiskWriteTask", 16),
	unknown("MaxPages", 8), unknown("MaxPagesNode", 12), unknown("MaxPagesTask", 14),
	unknown("MaxRSS", 10), unknown("MaxRSSNode", 10), unknown("MaxRSSTask", 10),
	unknown("MaxVMSize", 10), unknown("MaxVMSizeNode", 14), unknown("MaxVMSizeTask", 14),
	fixed("McsLabel", 12, "", ""),
	unknown("MinCPU", 10), unknown("MinCPUNode", 10), unknown("MinCPUTask", 10),
	number("NCPUS", 10, row.cpus),
	number("NNodes", 8, row.nodes),
	text("NodeList", 15, row.nodeList),
	fixed("NTasks", 8, "", "1"),
	ofJob(text("Partition", 10, func(r row) string { return r.Request.Partition })),
	ofJob(number("Priority", 10, func(r row) int64 { return int64(r.ShownPriority()) })),
	ofJob(text("QOS", 10, row.QOS)),
	unknown("QOSRAW", 6),
	ofJob(text("Reason", 22, func(r row) string { return cmp.Or(r.Reason, "None") })),
	fixed("ReqCPUFreq", 10, "Unknown", "0"), fixed("ReqCPUFreqGov", 13, "Unknown", "0"),
	fixed("ReqCPUFreqMax", 13, "Unknown", "0"), fixed("ReqCPUFreqMin", 13, "Unknown", "0"),
	number("ReqCPUS", 8, row.cpus),
	ofJob(text("ReqMem", 10, func(r row) string { return r.Size(r.Request.Total().MemoryMiB) })),
	number("ReqNodes", 8, row.nodes),
	ofJob(text("ReqTRES", 10, row.tres)),
	ofJob(text("Reservation", 20, func(r row) string { return r.Request.Reservation })),
	unknown("ReservationId", 8),
	ofJob(span("Reserved", row.waited)),
	ofJob(span("ResvCPU", func(r row) int64 { return r.waited() * r.cpus() })),
	ofJob(number("ResvCPURAW", 10, func(r row) int64 { return r.waited() * r.cpus() })),
	moment("Start", row.start),
	text("State", 10, row.state),
	moment("Submit", func(r row) string { return r.beforeStart(r.Submitted) }),
	unknown("SubmitLine", 20),
	fixed("Suspended", 10, noSpan, noSpan), fixed("SystemComment", 15, "", ""), unknownAs("SystemCPU", 10, noSpan, noSpan),
	ofJob(text("Timelimit", 10, func(r row) string { return r.limit(view.Span) })),
	ofJob(text("TimelimitRaw", 10, func(r row) string {
		return r.limit(func(seconds int64) string { return view.Number((seconds + 59) / 60) })
	})),
	unknownAs("TotalCPU", 10, noSpan, noSpan),
	unknown("TRESUsageInAve", 14), unknown("TRESUsageInMax", 14), unknown("TRESUsageInMaxNode", 18), unknown("TRESUsageInMaxTask", 18),
	unknown("TRESUsageInMin", 14), unknown("TRESUsageInMinNode", 18), unknown("TRESUsageInMinTask", 18), unknown("TRESUsageInTot", 14),
	unknown("TRESUsageOutAve", 15), unknown("TRESUsageOutMax", 15), unknown("TRESUsageOutMaxNode", 19), unknown("TRESUsageOutMaxTask", 19),
	unknown("TRESUsageOutMin", 15), unknown("TRESUsageOutMinNode", 19), unknown("TRESUsageOutMinTask", 19), unknown("TRESUsageOutTot", 15),
	ofJob(text("UID", 6, func(r row) string { return r.Users.Of(r.User).UID })),
	ofJob(text("User", 9, func(r row) string { return r.User })),
	unknownAs("UserCPU", 10, noSpan, noSpan),
	fixed("WCKey", 10, "", ""), fixed("WCKeyID", 10, "0", ""),
	ofJob(text("WorkDir", 20, func(r row) string { return r.Request.WorkDir })),

	ofJob(span("Planned", row.waited)),
	ofJob(number("Restarts", 8, func(r row) int64 { return int64(r.Restarts) })),
	ofJob(text("StdErr", 20, func(r row) string { return r.Streams().Error })),
	ofJob(text("StdIn", 20, func(r row) string { return r.Streams().Input })),
	ofJob(text("StdOut", 20, func(r row) string { return r.Streams().Output })),
}

func text(name string, width int, value func(row) string) field[row] {
	return field[row]{name: name, width: width, text: value}
}

func number(name string, width int, value func(row) int64) field[row] {
	return field[row]{name: name, width: width, overflow: whole, text: func(r row) string { return view.Number(value(r)) }}
}

func span(name string, seconds func(row) int64) field[row] {
	return field[row]{name: name, width: 10, overflow: whole, text: func(r row) string { return view.Span(seconds(r)) }}
}

func moment(name string, value func(row) string) field[row] {
	return field[row]{name: name, width: 19, overflow: cut, text: value}
}

// fixed returns a field about something that no job can have here.
func fixed(name string, width int, job, batch string) field[row] {
	return text(name, width, func(r row) string { return r.either(job, batch) })
}

func unknown(name string, width int) field[row] { return unknownAs(name, width, "", "") }

func unknownAs(name string, width int, job, batch string) field[row] {
	f := fixed(name, width, job, batch)
	f.unknown = true
	return f
}

// ofJob leaves a field empty in the row of a script.
func ofJob(f field[row]) field[row] {
	value := f.text
	f.text = func(r row) string {
		if r.batch {
			return ""
		}
		return value(r)
	}
	return f
}

// unknownAmong names the columns that have no true values, or returns "".
func unknownAmong(columns []field[row]) string {
	var names []string
	for _, column := range columns {
		if column.unknown {
			names = append(names, column.name)
		}
	}
	return strings.Join(names, ", ")
}
