package jobs

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/report"
)

// showJob prints all about one job.
func showJob(w io.Writer, job *report.Job) error {
	walltime := ""
	if job.WalltimeSeconds > 0 {
		walltime = time.Duration(job.WalltimeSeconds * float64(time.Second)).String()
	}
	if job.WalltimeUsedSeconds > 0 {
		walltime += fmt.Sprintf(", of which %s went before its last move", format.Seconds(job.WalltimeUsedSeconds))
	}
	movable := ""
	if job.Movable {
		movable = "yes"
	}
	t := format.NewTable(w)
	for _, field := range [][2]string{
		{"ID", job.ID}, {"Name", format.Name(job)}, {"Namespace", job.Namespace}, {"User", format.Owner(job.User, job.UserUnverified)},
		{"State", string(shownState(job))}, {"Reason", job.Reason}, {"Members", endedParts(job)},
		{"Exit code", format.UnlessZero(job.ExitCode)}, {"Address", address(job)},
		{"Queue", job.Queue}, {"Priority", format.UnlessZero(job.Priority)}, {"Position", format.UnlessZero(job.Position)},
		{"Expected start", expectedStart(job)}, {"Attempt", format.UnlessZero(job.Attempt)}, {"Restarts", format.UnlessZero(job.Restarts)},
		{"Movable", movable}, {"Moves", format.UnlessZero(job.Moves)}, {"Moving to", strings.Join(job.MovingTo, ", ")},
		{"Walltime", walltime}, {"Time run", format.Seconds(job.RunSeconds)},
		{"Submitted", format.Time(job.Submitted)}, {"Started", format.Time(job.Started)}, {"Ended", format.Time(job.Ended)},
	} {
		if field[1] != "" {
			t.Row(field[0], "= "+field[1])
		}
	}
	showMembers(t, job)
	showLaunches(t, job.Launches)
	showFailedIndexes(t, job.FailedMembers)
	showAttempts(t, job)
	showChanges(t, job.Changes)
	err := t.Flush()
	showWarnings(w, []report.Job{*job})
	return err
}

func showMembers(t format.Table, job *report.Job) {
	if len(job.Members) == 0 {
		return
	}
	t.Row()
	heading := []any{"RANK", "GROUP", "NODE", "ALLOCATION", "STATUS", "EXIT CODE", "GPUS"}
	withUse := !job.State.Ended() && job.GPUMilli > 0
	if withUse {
		heading = append(heading, "USE")
	}
	t.Row(heading...)
	for _, m := range job.Members {
		cells := []any{m.Rank, m.Group, m.Node, fmt.Sprintf("%.8s", m.AllocID), m.Status, exitCode(m), formatShares(m.GPUs)}
		if withUse {
			cells = append(cells, formatUse(m))
		}
		t.Row(cells...)
	}
	// The job's own address is the first of these.
	if serving := servingMembers(job); len(serving) > 1 {
		t.Row()
		t.Row("RANK", "ADDRESS")
		for _, m := range serving {
			t.Row(m.Rank, formatPorts(m.Ports))
		}
	}
}

// endedParts counts the independent members of a job that has ended. Until then its reason does.
func endedParts(job *report.Job) string {
	p := job.Parts
	if p == nil || p.Total < 2 || !job.State.Ended() {
		return ""
	}
	return fmt.Sprintf("%d: %d succeeded, %d failed, %d cancelled", p.Total, p.Succeeded, p.Failed, p.Cancelled)
}

func showLaunches(t format.Table, launches []report.Launch) {
	if len(launches) == 0 {
		return
	}
	t.Row()
	t.Row("LAUNCH", "STATE", "SUBMITTED", "REASON")
	for _, launch := range launches {
		t.Row(launch.ID, launch.State, format.Time(launch.Submitted), launch.Reason)
	}
}

func showFailedIndexes(t format.Table, failed []report.FailedMember) {
	if len(failed) == 0 {
		return
	}
	t.Row()
	t.Row("FAILED INDEX", "EXIT CODE")
	for _, m := range failed {
		t.Row(m.Index, cmp.Or(format.UnlessZero(m.ExitCode), "-"))
	}
}

// showAttempts prints the attempts that have ended, unless the only one says no more than the job's own fields.
func showAttempts(t format.Table, job *report.Job) {
	hasCauses := slices.ContainsFunc(job.Attempts, func(a report.Attempt) bool { return a.Cause != "" })
	switch {
	case hasCauses:
		t.Row()
		t.Row("ATTEMPT", "STARTED", "ENDED", "CAUSE", "REASON")
		for _, a := range job.Attempts {
			t.Row(a.Attempt, format.Time(a.Started), format.Time(a.Ended), a.Cause, a.Reason)
		}
		showEarlierMembers(t, job)
	case len(job.Attempts) > 1 || len(job.Attempts) == 1 && !job.State.Ended():
		t.Row()
		t.Row("ATTEMPT", "STARTED", "ENDED", "REASON")
		for _, a := range job.Attempts {
			t.Row(a.Attempt, format.Time(a.Started), format.Time(a.Ended), a.Reason)
		}
	}
}

// showEarlierMembers prints those members of the attempts that aren't among the job's own.
func showEarlierMembers(t format.Table, job *report.Job) {
	shown := map[string]bool{}
	for _, m := range job.Members {
		shown[m.AllocID] = true
	}
	begun := false
	for _, a := range job.Attempts {
		for _, m := range a.Members {
			if shown[m.AllocID] {
				continue
			}
			if !begun {
				t.Row()
				t.Row("ATTEMPT", "RANK", "NODE", "ALLOCATION", "STATUS", "EXIT CODE", "GPUS")
				begun = true
			}
			t.Row(a.Attempt, m.Rank, m.Node, fmt.Sprintf("%.8s", m.AllocID), m.Status, exitCode(m), formatShares(m.GPUs))
		}
	}
}

func showChanges(t format.Table, changes []report.Change) {
	if len(changes) == 0 {
		return
	}
	t.Row()
	t.Row("CHANGED", "BY", "ACTION")
	for _, change := range changes {
		action := change.Action
		if change.Detail != "" {
			action += ": " + change.Detail
		}
		t.Row(format.Time(change.Time), change.User, action)
	}
}

func exitCode(m report.Member) string {
	if m.ExitCode == nil {
		return ""
	}
	return strconv.Itoa(*m.ExitCode)
}

// servingMembers returns the running members that have ports. Those of one that has ended may be another job's by now.
func servingMembers(job *report.Job) (serving []report.Member) {
	for _, m := range job.Members {
		if len(m.Ports) > 0 && job.RunsOn() && (m.Status == "running" || m.Status == "pending") {
			serving = append(serving, m)
		}
	}
	return serving
}

// address returns the ports of the lowest running rank that has any, or "".
func address(job *report.Job) string {
	if serving := servingMembers(job); len(serving) > 0 {
		return formatPorts(serving[0].Ports)
	}
	return ""
}

func formatPorts(ports map[string]string) string {
	var texts []string
	for _, label := range slices.Sorted(maps.Keys(ports)) {
		texts = append(texts, fmt.Sprintf("%s (%s)", ports[label], label))
	}
	return strings.Join(texts, ", ")
}

func formatShares(list []report.Share) string {
	texts := make([]string, len(list))
	for i, share := range list {
		texts[i] = fmt.Sprintf("%d milli of %s", share.Milli, share.UUID)
	}
	return strings.Join(texts, ", ")
}

// formatUse returns the use of each of a member's shares, or "" once it has ended.
func formatUse(m report.Member) string {
	if !slices.Contains([]string{"running", "pending", "unknown"}, m.Status) {
		return ""
	}
	texts := make([]string, len(m.GPUs))
	for i, share := range m.GPUs {
		texts[i] = format.Use(share.UsePercent)
	}
	return strings.Join(texts, ", ")
}
