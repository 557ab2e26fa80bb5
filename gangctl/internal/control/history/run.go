package history

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// ErrNotFound says that the history doesn't have what was asked for.
var ErrNotFound = errors.New("the history doesn't have it")

// maxDerived is how many of a run's derived jobs are reported with their members. Those that failed come first.
const maxDerived = 1000

// find returns the newest run that a query names.
func (t *tx) find(ctx context.Context, query report.RunQuery) (*Run, error) {
	q := t.statement()
	where := "namespace = " + q.arg(key(query.Namespace))
	switch {
	case query.Run != "" && query.Index != nil:
		where += " AND parent_run <> '' AND parent_run = " + q.arg(key(query.Run)) + " AND array_index = " + q.arg(*query.Index)
	case query.Run != "":
		where += " AND id = " + q.arg(key(query.Run))
	case query.ID != "":
		where += " AND job = " + q.arg(key(query.ID))
	default:
		where += " AND parent_run = '' AND name = " + q.arg(key(query.Name))
	}
	if query.User != "" {
		// As an expression the owner is only a filter, so that the index of the ID or the name is used.
		where += " AND owner || '' = " + q.arg(key(query.User))
	}
	runs, err := entries[Run](ctx, t, q, `SELECT entry FROM runs WHERE `+where+` ORDER BY submitted DESC, ended DESC, id DESC LIMIT 1`)
	if err != nil || len(runs) == 0 {
		return nil, cmp.Or(err, ErrNotFound)
	}
	return &runs[0], nil
}

// Run reports on one run with its attempts and members.
func (s *Store) Run(ctx context.Context, query report.RunQuery, now time.Time) (out report.Run, err error) {
	err = s.read(ctx, func(t *tx) error {
		run, err := t.find(ctx, query)
		if err != nil {
			return err
		}
		summaries, err := t.summarise(ctx, []Run{*run}, now)
		if err != nil {
			return err
		}
		out = summaries[0]
		derived, err := t.addDerived(ctx, &out)
		if err != nil {
			return err
		}
		attempts, err := t.attemptsOf(ctx, append(derived, key(run.ID)))
		addAttempts(&out, attempts, now)
		return err
	})
	return out, err
}

// addDerived counts a run's derived jobs and lists the failed ones. It returns the keys of the first maxDerived.
func (t *tx) addDerived(ctx context.Context, out *report.Run) (ids []string, err error) {
	var id, state string
	var index *int
	var exitCode int
	var parts report.Parts
	byState := map[report.State][]int{}
	q := t.statement()
	err = t.each(ctx, q, `SELECT id, state, array_index, exit_code FROM runs WHERE parent_run <> '' AND parent_run = `+q.arg(key(out.Run))+
		` ORDER BY state <> 'failed', coalesce(array_index, 0), id`, []any{&id, &state, &index, &exitCode}, func() error {
		ids = append(ids, id)
		if index != nil {
			byState[report.State(state)] = append(byState[report.State(state)], *index)
		}
		switch report.State(state) {
		case report.Succeeded:
			parts.Succeeded++
		case report.Running:
			parts.Running++
		case report.Failed:
			parts.Failed++
			if index != nil {
				out.FailedMembers = append(out.FailedMembers, report.FailedMember{Index: *index, ExitCode: exitCode})
			}
		default:
		}
		parts.Total++
		if index != nil {
			parts.Total = max(len(ids), out.Size)
		}
		return nil
	})
	if len(byState) > 0 {
		out.MemberIndexes = map[report.State]string{}
		for state, indexes := range byState {
			out.MemberIndexes[state] = jobspec.FormatIndexes(slices.Compact(indexes))
		}
	}
	if out.State.Ended() && len(byState) > 0 {
		// A member that was never a job has no run. Those that a dependency has failed are in the array's own entry.
		failed, _ := jobspec.ParseIndexes(out.FailedIndexes) // It may be empty.
		parts.Failed = max(parts.Failed, len(failed))
		parts.Running, parts.Cancelled = 0, max(0, parts.Total-parts.Succeeded-parts.Failed)
	}
	if len(ids) > 0 {
		out.Parts, out.DerivedLeftOut = &parts, max(len(ids)-maxDerived, 0)
	}
	return ids[:min(len(ids), maxDerived)], err
}

// attemptsOf returns the attempts of some runs with their members, oldest first.
func (t *tx) attemptsOf(ctx context.Context, runs []string) ([]Attempt, error) {
	q := t.statement()
	ofRuns := q.in("run", runs)
	attempts, err := entries[Attempt](ctx, t, q, `SELECT entry FROM attempts WHERE `+ofRuns)
	if err != nil {
		return nil, err
	}
	members, err := t.members(ctx, q, `attempt IN (SELECT id FROM attempts WHERE `+ofRuns+`)`)
	addMembers(attempts, members)
	slices.SortFunc(attempts, func(a, b Attempt) int {
		return cmp.Or(a.began().Compare(b.began()), cmp.Compare(a.Number, b.Number), strings.Compare(a.key(), b.key()))
	})
	return attempts, err
}

// addMembers gives each member to its attempt, in the order of their ranks.
func addMembers(attempts []Attempt, members []storedMember) {
	slices.SortFunc(members, func(a, b storedMember) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), a.Booked.Compare(b.Booked), strings.Compare(a.AllocID, b.AllocID))
	})
	byAttempt := map[string][]Member{}
	for _, m := range members {
		byAttempt[m.attempt] = append(byAttempt[m.attempt], m.Member)
	}
	for i := range attempts {
		attempts[i].Members = byAttempt[attempts[i].key()]
	}
}

// began also has a time for an attempt that was rolled back.
func (a *Attempt) began() time.Time {
	if a.Started.IsZero() && len(a.Members) > 0 {
		return a.Members[0].Booked
	}
	return cmp.Or(a.Started, a.Ended)
}

func addAttempts(out *report.Run, attempts []Attempt, now time.Time) {
	lastMembers := map[string][]report.Member{}
	var runs []string
	for _, a := range attempts {
		members := []report.Member{}
		for _, m := range a.Members {
			members = append(members, reportMember(&a, m))
			out.Bookings = append(out.Bookings, reportBooking(&a, m, now))
		}
		if _, seen := lastMembers[a.Run]; !seen {
			runs = append(runs, a.Run)
		}
		lastMembers[a.Run] = members
		if a.Run == out.Run && !a.Ended.IsZero() {
			out.Attempts = append(out.Attempts, report.Attempt{
				Attempt: a.Number, Started: a.Started, Ended: a.Ended, Reason: a.Reason, Cause: a.Cause, Members: members,
			})
		}
	}
	for _, run := range runs {
		out.Members = append(out.Members, lastMembers[run]...)
	}
	slices.SortStableFunc(out.Members, func(a, b report.Member) int { return cmp.Compare(a.Rank, b.Rank) })
}

func reportMember(a *Attempt, m Member) report.Member {
	out := report.Member{
		Group: m.Group, Rank: m.Rank, Node: m.Node, AllocID: m.Allocation(), Status: m.Status, ExitCode: m.ExitCode, Job: a.Job,
		GPUs: []report.Share{}, Tasks: []string{},
	}
	for _, share := range m.GPUs {
		out.GPUs = append(out.GPUs, report.Share{UUID: share.UUID, Milli: share.Milli})
	}
	return out
}

func reportBooking(a *Attempt, m Member, now time.Time) report.Booking {
	out := report.Booking{
		Job: a.Job, Attempt: a.Number, Cause: cmp.Or(m.Cause, a.Cause), Started: a.Started, Queue: a.Queue, Group: m.Group, Rank: m.Rank, AllocID: m.Allocation(), Node: m.Node,
		From: m.Booked, Until: m.Released, Status: m.Status, ExitCode: m.ExitCode, GPUs: []report.BookedGPU{},
	}
	for _, share := range m.GPUs {
		out.GPUs = append(out.GPUs, report.BookedGPU{UUID: share.UUID, Model: share.Model, Milli: share.Milli})
	}
	booked := 0.0
	for _, c := range chargesOf(a, m) {
		booked += float64(c.milli) * float64(max(min(c.ended, micros(now))-c.started, 0)) / 1000
	}
	out.GPUHours = gpuTimeOf(booked, m.Utilisation).hours()
	return out
}

// Jobspec returns the held job that a run had last, in Nomad's JSON.
func (s *Store) Jobspec(ctx context.Context, query report.RunQuery) (jobspec []byte, err error) {
	err = s.read(ctx, func(t *tx) error {
		run, err := t.find(ctx, query)
		if err != nil {
			return err
		}
		if jobspec, err = t.jobspec(ctx, run.ID); err == nil && jobspec == nil {
			return ErrNotFound
		}
		return err
	})
	return jobspec, err
}

// jobspec returns nil if the run has none.
func (t *tx) jobspec(ctx context.Context, run string) ([]byte, error) {
	q := t.statement()
	found, err := column[[]byte](ctx, t, q, `SELECT gzip FROM jobspecs WHERE run = `+q.arg(key(run)))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(found[0]))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}
