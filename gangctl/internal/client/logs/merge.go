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

// logFlushDelay is how long a member's last lines may take to reach its log after it has ended.
const logFlushDelay = 500 * time.Millisecond

// Options say what to print.
type Options struct {
	Follow, Latest, NoPrefix bool
	Rank, Tail               int
	Task                     string
}

// Merger prints the logs of a job's members. It isn't safe for concurrent use.
type Merger struct {
	api        *api.Client
	options    Options
	out, err   io.Writer
	notify     func(message string)
	outputLock sync.Mutex
	// reused says that any member may have the output of any rank.
	reused bool

	// seenAllocs and seenRanks have every member seen so far. open has those that may have more output
	// to read.
	seenAllocs map[string]bool
	seenRanks  map[int]bool
	open       []*source
	// searchedInState is the job's state when earlier attempts were last looked for.
	searchedInState report.State
	// searchedReplicas has the former replicas whose allocations have been looked for.
	searchedReplicas map[string]bool
	// found is set once any log has been found. readErr is set if a log couldn't be read.
	found   bool
	readErr error
	// readAllocs has the allocations whose logs were found, and goneAllocs those whose files Nomad has removed.
	readAllocs, goneAllocs map[string]bool
	// keptTail is Options.Tail for the output that the history has kept, and keptErr says why that couldn't be read.
	keptTail  int
	keptErr   error
	foundKept bool
}

// NewMerger returns a merger that copies the members' standard output to out and their standard
// error to err. It calls notify to tell the user of output that doesn't exist.
func NewMerger(client *api.Client, o Options, out, err io.Writer, notify func(message string)) *Merger {
	o.Tail = max(o.Tail, AllLines)
	return &Merger{
		api: client, options: o, out: out, err: err, notify: notify, keptTail: o.Tail, searchedReplicas: map[string]bool{},
		seenAllocs: map[string]bool{}, seenRanks: map[int]bool{}, readAllocs: map[string]bool{}, goneAllocs: map[string]bool{},
	}
}

// Read prints the output that is new, given the latest report on the job. It returns true once the job
// has ended and all of its output has been read.
func (m *Merger) Read(ctx context.Context, job *report.Job) (finished bool) {
	m.discover(ctx, job)
	now, status := time.Now(), map[string]string{}
	for _, member := range job.Members {
		status[member.AllocID] = member.Status
	}
	_, _ = nomad.Each(ctx, m.open, func(ctx context.Context, s *source) (struct{}, error) { // Each source keeps its own error.
		if m.options.Follow && s.ended.IsZero() {
			s.updateStatus(ctx, status[s.id], job.State.Ended(), now)
		}
		s.files, s.listErr = s.list(ctx)
		return struct{}{}, nil
	})
	m.open = slices.DeleteFunc(m.open, func(s *source) bool {
		return m.readSource(ctx, s, !m.options.Follow || !s.ended.IsZero() && now.Sub(s.ended) >= logFlushDelay)
	})
	return job.State.Ended() && len(m.open) == 0
}

func (m *Merger) discover(ctx context.Context, job *report.Job) {
	var changed []string
	m.reused = m.reused || job.ReusesMembers
	if m.searchedInState != job.State && job.Parts == nil {
		changed = []string{job.ID}
	}
	for _, member := range job.Members {
		if !m.seenAllocs[member.AllocID] && (job.Parts == nil || m.reused || m.wanted(member)) {
			changed = append(changed, member.Job)
		}
	}
	m.searchedInState = job.State
	if !m.options.Latest && !job.Submitted.IsZero() {
		slices.Sort(changed)
		earlier, err := m.earlierMembers(ctx, job, append(m.newFormerReplicas(job), slices.Compact(changed)...))
		if err != nil && ctx.Err() == nil {
			fmt.Fprintf(m.err, "Earlier attempts may be missing: %v\n", err)
		}
		m.add(job.Namespace, earlier)
	}
	m.add(job.Namespace, job.Members)
	// Tail applies only to the members that were there at the first call.
	m.options.Tail = AllLines
}

// newFormerReplicas returns the IDs of the wanted ones that it hasn't returned before, oldest first.
func (m *Merger) newFormerReplicas(job *report.Job) (ids []string) {
	for _, former := range job.FormerReplicas {
		if !m.searchedReplicas[former.Job] && m.wanted(report.Member{Rank: former.Rank}) {
			m.searchedReplicas[former.Job], ids = true, append(ids, former.Job)
		}
	}
	return ids
}

func (m *Merger) wanted(member report.Member) bool {
	return m.options.Rank == AllRanks || m.options.Rank == member.Rank
}

func (m *Merger) add(namespace string, members []report.Member) {
	for _, member := range members {
		seen := m.seenAllocs[member.AllocID]
		m.seenAllocs[member.AllocID], m.seenRanks[member.Rank] = true, true
		if seen || !m.reused && !m.wanted(member) {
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
			var stdout, stderr lineWriter = NewLines(m.out, prefix, &m.outputLock), NewLines(m.err, prefix, &m.outputLock)
			if m.reused {
				stdout, stderr = m.newTaskLines(m.out, member.Rank), m.newTaskLines(m.err, member.Rank)
			}
			s.streams = append(s.streams, m.newStream(member, task, api.FSLogNameStdout, stdout), m.newStream(member, task, api.FSLogNameStderr, stderr))
		}
		m.open = append(m.open, s)
	}
}

func (m *Merger) newStream(member report.Member, task, kind string, lines lineWriter) *stream {
	return &stream{task: task, kind: kind, tail: m.options.Tail, lines: lines, sizes: map[int]int64{}, onRemoved: func(files string) {
		m.notify(fmt.Sprintf(
			"Output of rank %d is missing here: Nomad has removed %s. The task's logs block says how much it keeps.", member.Rank, files))
	}}
}

// Prefix starts each line of a member.
func Prefix(rank int) string { return fmt.Sprintf("[%d] ", rank) }

// readSource prints what is new in one allocation's logs. last says that it won't be read again, and
// is also the result.
func (m *Merger) readSource(ctx context.Context, s *source, last bool) bool {
	var err error
	for _, stream := range s.streams {
		// A node that doesn't answer would keep each stream waiting in turn.
		if err == nil || nomad.HTTPStatus(err) != 0 {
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
	if nomad.IsLogGone(s.listErr) || nomad.IsLogGone(err) && !m.readAllocs[s.id] {
		if last {
			m.goneAllocs[s.id] = true
		}
		return last
	}
	if nomad.HTTPStatus(err) == http.StatusForbidden {
		err = fmt.Errorf("this needs a Nomad token with read-logs: %w", err)
	}
	if !s.warned {
		fmt.Fprintf(m.err, "Can't read the log of rank %d on %s: %v\n", s.member.Rank, s.member.Node, err)
		s.warned = true
	}
	if last {
		m.readErr = errors.New("some logs are missing")
	}
	return last
}

func (m *Merger) readStream(ctx context.Context, s *source, stream *stream) error {
	switch {
	case nomad.HTTPStatus(s.listErr) == http.StatusForbidden:
		err := stream.readViaLogsRoute(ctx, s.allocation)
		if err != nil && strings.Contains(err.Error(), "not started yet") {
			return nil
		}
		m.noteFound(s, err == nil)
		return err
	case s.listErr != nil:
		return s.listErr
	}
	m.noteFound(s, len(stream.unreadFiles(s.files)) > 0)
	return stream.readFiles(ctx, s.allocation, s.files)
}

func (m *Merger) noteFound(s *source, found bool) {
	if found {
		m.found, m.readAllocs[s.id] = true, true
	}
}

// Close returns an error if a log couldn't be read. If there were no logs at all, it tells the user
// why.
func (m *Merger) Close(job *report.Job) error {
	state := string(job.State)
	if job.Paused {
		state = "paused"
	}
	if parts := job.Parts; parts != nil && m.found && m.options.Rank == AllRanks {
		if gone := parts.Succeeded + parts.Failed - len(m.seenRanks); gone > 0 {
			fmt.Fprintf(m.err, "Nomad no longer has the logs of %s; gangctl submit -output keeps them.\n", countMembers(gone))
		}
	}
	switch {
	case m.foundKept && len(m.goneAllocs) > 0:
		m.notify(fmt.Sprintf("Nomad has removed the logs of %s more, of which the history has kept nothing.", countMembers(len(m.goneAllocs))))
		return m.readErr
	case m.foundKept && len(m.seenAllocs) == 0 && job.Parts == nil:
		m.notify(fmt.Sprintf("That is all that the history has kept of %s, and Nomad has no logs of it any more; gangctl submit -output keeps them.", job.ID))
		return m.readErr
	case m.found && len(m.goneAllocs) > 0:
		return errors.Join(m.readErr, fmt.Errorf("some logs are missing: Nomad has removed those of %s, and %s", countMembers(len(m.goneAllocs)), m.aboutKept()))
	case m.found || m.readErr != nil:
		return m.readErr
	case len(m.seenAllocs) > len(m.goneAllocs) && m.options.Task != "":
		return fmt.Errorf("no member of %s has a log of a task %q", job.ID, m.options.Task)
	case job.State == report.Succeeded || job.State == report.Failed:
		return fmt.Errorf("%s has %s, and Nomad has no logs of it any more; gangctl submit -output keeps them, and %s", job.ID, job.State, m.aboutKept())
	case len(m.goneAllocs) > 0 || job.State == report.Cancelled && job.Attempt > 0 || m.lacksEarlierAttempts(job):
		return fmt.Errorf("%s is %s, and Nomad has no logs of it any more; gangctl submit -output keeps them, and %s", job.ID, state, m.aboutKept())
	}
	note := fmt.Sprintf("There are no logs: %s is %s", job.ID, state)
	if job.State == report.Starting && job.Reason != "" {
		note += ": " + job.Reason
	}
	m.notify(note + ".")
	return nil
}

// lacksEarlierAttempts reports whether a job that is back in line has run, and Nomad has no allocation of it left.
func (m *Merger) lacksEarlierAttempts(job *report.Job) bool {
	hasRun := job.Attempt > 0 || job.RunSeconds > 0
	return job.State == report.Queued && hasRun && !m.options.Latest && len(m.seenAllocs) == 0
}

func countMembers(count int) string { return report.Count(count, "member", "members") }
