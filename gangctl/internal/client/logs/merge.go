// Package logs merges the output of a job's members.
package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// The values of Options that select everything.
const (
	AllRanks = -1
	AllLines = -1
)

// settling is how long a member's last lines may take to reach its log after it has ended.
const settling = 500 * time.Millisecond

// Options say what to print.
type Options struct {
	Follow, Latest, NoPrefix bool
	Rank, Tail               int
	Task                     string
}

// Merger prints the logs of a job's members. It isn't safe for concurrent use.
type Merger struct {
	api      *api.Client
	options  Options
	out, err io.Writer
	notify   func(message string)
	turn     sync.Mutex

	// known and ranks have every member seen so far, and open those that may have more to read.
	known map[string]bool
	ranks map[int]bool
	open  []*source
	// searched is the state in which earlier attempts were last looked for.
	searched report.State
	// found says that some log exists, and problem why another couldn't be read.
	found   bool
	problem error
}

// NewMerger returns a merger that copies the members' standard output to out and their standard
// error to err. It calls notify to tell the user of output that doesn't exist.
func NewMerger(client *api.Client, o Options, out, err io.Writer, notify func(message string)) *Merger {
	o.Tail = max(o.Tail, AllLines)
	return &Merger{api: client, options: o, out: out, err: err, notify: notify, known: map[string]bool{}, ranks: map[int]bool{}}
}

// Read prints what is new, given the latest report on the job. It reports whether that was all
// that there will be.
func (m *Merger) Read(ctx context.Context, job *report.Job) (finished bool) {
	m.discover(ctx, job)
	now, status := time.Now(), map[string]string{}
	for _, member := range job.Members {
		status[member.AllocID] = member.Status
	}
	_, _ = nomad.Each(ctx, m.open, func(ctx context.Context, s *source) (struct{}, error) { // Each keeps its own error.
		if m.options.Follow && s.ended.IsZero() {
			s.noteStatus(ctx, status[s.id], job.State.Ended(), now)
		}
		s.files, s.failure = s.list(ctx)
		return struct{}{}, nil
	})
	m.open = slices.DeleteFunc(m.open, func(s *source) bool {
		return m.readSource(ctx, s, !m.options.Follow || !s.ended.IsZero() && now.Sub(s.ended) >= settling)
	})
	return job.State.Ended() && len(m.open) == 0
}

func (m *Merger) discover(ctx context.Context, job *report.Job) {
	var changed []string
	if m.searched != job.State && job.Parts == nil {
		changed = []string{job.ID}
	}
	for _, member := range job.Members {
		if !m.known[member.AllocID] && (job.Parts == nil || m.wanted(member)) {
			changed = append(changed, member.Job)
		}
	}
	if m.searched = job.State; !m.options.Latest && !job.Submitted.IsZero() {
		slices.Sort(changed)
		earlier, err := m.earlierMembers(ctx, job, slices.Compact(changed))
		if err != nil && ctx.Err() == nil {
			fmt.Fprintf(m.err, "Earlier attempts may be missing: %v\n", err)
		}
		m.add(job.Namespace, earlier)
	}
	m.add(job.Namespace, job.Members)
	// Only what was there at first is cut short.
	m.options.Tail = AllLines
}

func (m *Merger) wanted(member report.Member) bool {
	return m.options.Rank == AllRanks || m.options.Rank == member.Rank
}

func (m *Merger) add(namespace string, members []report.Member) {
	for _, member := range members {
		seen := m.known[member.AllocID]
		if m.known[member.AllocID], m.ranks[member.Rank] = true, true; seen || !m.wanted(member) {
			continue
		}
		if m.options.Task != "" {
			member.Tasks = []string{m.options.Task}
		}
		s := &source{allocation: allocation{m.api, namespace, member.AllocID}, member: member}
		for _, task := range member.Tasks {
			prefix := Prefix(member.Rank)
			if m.options.NoPrefix {
				prefix = ""
			} else if len(member.Tasks) > 1 {
				prefix = fmt.Sprintf("[%d %s] ", member.Rank, task)
			}
			s.streams = append(s.streams,
				m.newStream(member, task, api.FSLogNameStdout, NewLines(m.out, prefix, &m.turn)),
				m.newStream(member, task, api.FSLogNameStderr, NewLines(m.err, prefix, &m.turn)))
		}
		m.open = append(m.open, s)
	}
}

func (m *Merger) newStream(member report.Member, task, kind string, lines *Lines) *stream {
	return &stream{task: task, kind: kind, tail: m.options.Tail, lines: lines, sizes: map[int]int64{}, gone: func(files string) {
		m.notify(fmt.Sprintf(
			"Output of rank %d is missing here: Nomad has removed %s. The task's logs block says how much it keeps.", member.Rank, files))
	}}
}

// Prefix starts each line of a member.
func Prefix(rank int) string { return fmt.Sprintf("[%d] ", rank) }

// readSource returns last, which says that the source is read for the last time.
func (m *Merger) readSource(ctx context.Context, s *source, last bool) bool {
	var err error
	for _, stream := range s.streams {
		// A node that doesn't answer would keep each stream waiting in turn.
		if err == nil || nomad.Status(err) != 0 {
			err = cmp.Or(m.readStream(ctx, s, stream), err)
		}
		if last {
			err = cmp.Or(err, stream.lines.Flush())
		}
	}
	// A member that is still starting may have no log yet.
	if err == nil || ctx.Err() != nil || s.member.Status == api.AllocClientStatusPending {
		return last
	}
	if !s.warned {
		fmt.Fprintf(m.err, "Can't read the log of rank %d on %s: %v\n", s.member.Rank, s.member.Node, err)
		s.warned = true
	}
	if last {
		m.problem = errors.New("some logs are missing")
	}
	return last
}

func (m *Merger) readStream(ctx context.Context, s *source, stream *stream) error {
	switch {
	case nomad.Status(s.failure) == http.StatusForbidden:
		err := stream.readLog(ctx, s.allocation)
		if err != nil && strings.Contains(err.Error(), "not started yet") {
			return nil
		}
		m.found = m.found || err == nil
		return err
	case s.failure != nil:
		return s.failure
	}
	m.found = m.found || len(stream.segments(s.files)) > 0
	return stream.readFiles(ctx, s.allocation, s.files)
}

// Close returns an error if a log couldn't be read, and says so if there was none.
func (m *Merger) Close(job *report.Job) error {
	if parts := job.Parts; parts != nil && m.found && m.options.Rank == AllRanks {
		if gone := parts.Succeeded + parts.Failed - len(m.ranks); gone > 0 {
			fmt.Fprintf(m.err, "Nomad no longer has the logs of %d members; gangctl submit -output keeps them.\n", gone)
		}
	}
	switch {
	case m.found || m.problem != nil:
		return m.problem
	case len(m.known) > 0 && m.options.Task != "":
		return fmt.Errorf("no member of %s has a log of a task %q", job.ID, m.options.Task)
	case job.State == report.Succeeded || job.State == report.Failed:
		return fmt.Errorf("%s has %s, and Nomad has no logs of it any more; gangctl submit -output keeps them", job.ID, job.State)
	}
	note := fmt.Sprintf("There are no logs: %s is %s", job.ID, job.State)
	if job.State == report.Starting && job.Reason != "" {
		note += ": " + job.Reason
	}
	m.notify(note + ".")
	return nil
}
