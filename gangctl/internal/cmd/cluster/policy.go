package cluster

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/report"
	"caravan/internal/sched"
)

// policyTable is one of the tables after that of the queues. It is left out if no queue has a row in it.
type policyTable struct {
	heading []any
	rowsOf  func(report.Queue) [][]any
}

var policyTables = []policyTable{
	{[]any{"QUEUE", "DEFAULT WALLTIME", "MAX WALLTIME", "CPU (MHZ)", "MEMORY (MIB)", "USER FAIR SHARE"}, settingRows},
	{[]any{"QUEUE", "MODEL", "QUOTA", "LIMIT", "USED", "MATCHES"}, modelRows},
	{[]any{"QUEUE", "USER", "GPUS", "RUNNING", "WAITING", "RECENT GPU-HOURS", "SHARE"}, userRows},
}

func showPolicies(w io.Writer, queues []report.Queue) error {
	for _, table := range policyTables {
		var rows [][]any
		for _, q := range queues {
			rows = append(rows, table.rowsOf(q)...)
		}
		if len(rows) == 0 {
			continue
		}
		t := format.NewTable(w)
		t.Row()
		t.Row(table.heading...)
		for _, row := range rows {
			t.Row(row...)
		}
		if err := t.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func settingRows(q report.Queue) [][]any {
	if q.DefaultWalltime == 0 && q.CPU == nil && q.Memory == nil && !q.UserFairShare {
		return nil
	}
	fair := ""
	if q.UserFairShare {
		fair = "on"
	}
	return [][]any{{q.Name, walltimeText(q.DefaultWalltime), walltimeText(q.MaxWalltime), limitText(q.CPU), limitText(q.Memory), fair}}
}

func modelRows(q report.Queue) (rows [][]any) {
	for _, m := range q.Models {
		limit := ""
		if m.Limit != nil {
			limit = format.Number(*m.Limit)
		}
		rows = append(rows, []any{q.Name, m.Name, format.Number(m.Quota), limit, format.Number(m.Used), cmp.Or(strings.Join(m.Matches, ", "), "no GPU of the cluster")})
	}
	return rows
}

func userRows(q report.Queue) (rows [][]any) {
	if each := q.EachUser; each != (sched.UserLimits{}) {
		rows = append(rows, []any{q.Name, "(each)", atMost(each.GPUs), atMost(each.Running), atMost(each.Waiting), "", ""})
	}
	for _, u := range q.Users {
		name, hours, share := cmp.Or(u.Name, "(unknown)"), "", ""
		if u.Hidden {
			name = "(hidden)"
		}
		if q.UserFairShare {
			hours, share = fmt.Sprintf("%.2f", u.RecentGPUHours), fmt.Sprintf("%.0f%%", 100*u.Share)
		}
		rows = append(rows, []any{q.Name, name, usedOf(u.GPUs, u.Limits.GPUs), usedOf(u.Running, u.Limits.Running), usedOf(u.Waiting, u.Limits.Waiting), hours, share})
	}
	return rows
}

func walltimeText(seconds sched.Seconds) string {
	if seconds == 0 {
		return ""
	}
	return time.Duration(seconds * float64(time.Second)).String()
}

func limitText(l *sched.LimitReport) string {
	if l == nil {
		return ""
	}
	return fmt.Sprintf("%d of %d", l.Used, l.Limit)
}

func atMost[T int | float64](limit *T) string {
	if limit == nil {
		return ""
	}
	return "up to " + format.Number(float64(*limit))
}

func usedOf[T int | float64](used T, limit *T) string {
	if limit == nil {
		return format.Number(float64(used))
	}
	return format.Number(float64(used)) + " of " + format.Number(float64(*limit))
}
