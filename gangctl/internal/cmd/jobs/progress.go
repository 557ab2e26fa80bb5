package jobs

import (
	"fmt"
	"io"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/report"
)

// slowStart is how long a job is starting before its reason is shown, and the least time between
// two such reasons. A usual start is over sooner.
const slowStart = 5 * time.Second

// progressPrinter prints a line whenever a job's state or attempt changes, and what a slow start waits for.
type progressPrinter struct {
	to io.Writer
	// everyReason also prints each new reason of a job that waits or runs.
	everyReason bool

	last        report.Job
	lastLine    string
	lastPrinted time.Time
}

func (n *progressPrinter) update(job report.Job, now time.Time) {
	changed, starting := shownState(&job) != shownState(&n.last) || job.Attempt != n.last.Attempt, job.State == report.Starting
	if changed && starting {
		job.Reason = ""
	}
	line := statusLine(&job)
	if changed || line != n.lastLine && (starting && now.Sub(n.lastPrinted) >= slowStart || !starting && n.everyReason) {
		fmt.Fprintln(n.to, line)
		n.last, n.lastLine, n.lastPrinted = job, line, now
	}
}

// statusLine says in one line where a job stands.
func statusLine(job *report.Job) string {
	line := fmt.Sprintf("%s is %s", job.ID, shownState(job))
	switch {
	case job.State == report.Succeeded || job.State == report.Failed:
		line = fmt.Sprintf("%s has %s", job.ID, job.State)
	case job.RunsOn() && job.Attempt > 0:
		line += fmt.Sprintf(", attempt %d", job.Attempt)
	}
	if job.Reason != "" {
		line += ": " + job.Reason
	}
	return report.Printable(line)
}

// exitFor returns nil for a job that has succeeded, and else a cli.Exit with its failed command's
// exit code, or with 1.
func exitFor(job *report.Job) error {
	switch {
	case job.State == report.Succeeded:
		return nil
	case job.ExitCode > 0 && job.ExitCode < 256:
		return cli.Exit(job.ExitCode)
	}
	return cli.Exit(1)
}
