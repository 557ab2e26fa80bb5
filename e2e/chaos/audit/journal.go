package audit

import (
	"fmt"
	"strings"
	"time"
)

// Journal is what the tasks wrote down.
type Journal struct {
	Runs []Run
	// Prepared has the time at which each allocation's prestart task had done its work.
	Prepared map[string]time.Time
}

// End is a command's last word. It is "" while the command runs, and if it was killed outright.
type End string

// The ends.
const (
	// Done says that the command has done all its work. No other end does, whatever the exit code.
	Done    End = "done"
	Crashed End = "crashed"
	Stopped End = "stopped"
	// Saved is the answer to the checkpoint signal.
	Saved End = "saved"
)

// Run is one start of a command.
type Run struct {
	Job, Alloc string
	Revision   int
	// Attempt is a value that the members of one attempt share, and no others.
	Attempt string
	GPU     string
	Milli   int
	// Last is when it last wrote.
	Start, Last time.Time
	End         End
}

// ReadJournal reads lines of these forms:
//
//	prepared UNIX_NANOS ALLOC
//	start UNIX_NANOS ALLOC JOB REVISION ATTEMPT GPU MILLI
//	done|crashed|stopped|saved UNIX_NANOS ALLOC
func ReadJournal(text string) (Journal, error) {
	j, latest := Journal{Prepared: map[string]time.Time{}}, map[string]int{}
	for line := range strings.Lines(text) {
		var (
			event, alloc string
			nanos        int64
		)
		rest := strings.NewReader(line)
		if _, err := fmt.Fscan(rest, &event, &nanos, &alloc); err != nil {
			return Journal{}, fmt.Errorf("read the journal's line %q: %w", line, err)
		}
		switch at := time.Unix(0, nanos); End(event) {
		case "prepared":
			j.Prepared[alloc] = at
		case "start":
			run := Run{Alloc: alloc, Start: at, Last: at}
			if _, err := fmt.Fscan(rest, &run.Job, &run.Revision, &run.Attempt, &run.GPU, &run.Milli); err != nil {
				return Journal{}, fmt.Errorf("read the journal's line %q: %w", line, err)
			}
			latest[alloc] = len(j.Runs)
			j.Runs = append(j.Runs, run)
		case Done, Crashed, Stopped, Saved:
			i, started := latest[alloc]
			if !started {
				return Journal{}, fmt.Errorf("the journal's line %q follows no start", line)
			}
			j.Runs[i].Last, j.Runs[i].End = at, End(event)
		default:
			return Journal{}, fmt.Errorf("the journal's line %q has an unknown event", line)
		}
	}
	return j, nil
}
