// Package format prints tables, numbers and times in the same way for all commands.
package format

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// Print writes answer as JSON if asJSON is set, and otherwise calls show.
func Print[T any](w io.Writer, asJSON bool, answer T, show func(io.Writer, T) error) error {
	if !asJSON {
		return show(w, answer)
	}
	return cli.PrintJSON(w, answer)
}

// Table lines up columns. Nothing is written until Flush.
type Table struct{ *tabwriter.Writer }

// NewTable returns a table that writes to w.
func NewTable(w io.Writer) Table { return Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

// Row adds a line. Cells are made Printable, and an empty one shows as "-" unless it is the last.
func (t Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = report.Printable(fmt.Sprint(cell))
		if texts[i] == "" && i < len(cells)-1 {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(t, strings.Join(texts, "\t"))
}

// Number formats a value with at most three decimals and no trailing zeros.
func Number(value float64) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(value, 'f', 3, 64), "0"), ".")
}

// GPUs formats an amount in milli as a number of GPUs.
func GPUs(milli int) string { return Number(float64(milli) / names.WholeGPU) }

// Time formats a moment in the local time zone. The zero time gives "".
func Time(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Local().Format(time.DateTime)
}

// Seconds formats a length of time in whole seconds. None gives "".
func Seconds(seconds float64) string {
	if seconds <= 0 {
		return ""
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Second).String()
}

// UnlessZero formats a number. 0 gives "".
func UnlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// Name returns a job's name, or "" if its ID already shows that. The ID of a Slurm job is only a number.
func Name(job *report.Job) string {
	if job.ID == job.Name || strings.HasPrefix(job.ID, job.Name+"-") || strings.HasPrefix(job.ID, job.Name+"/") {
		return ""
	}
	return job.Name
}

// Owner formats the owner of a job.
func Owner(user string, unverified bool) string {
	if unverified && user != "" {
		return user + " (unverified)"
	}
	return user
}
