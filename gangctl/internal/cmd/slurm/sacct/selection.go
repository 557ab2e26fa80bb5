package sacct

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
	"caravan/gangctl/internal/slurmjob/hostlist"
)

// selection is the rows that the options ask for.
type selection struct {
	*view.Session
	query       report.SlurmQuery
	ids         []view.ID
	filter      view.Filter
	states      []report.SlurmState
	cpus, nodes bounds
}

// bounds has its ends.
type bounds struct{ least, most int64 }

func (b bounds) has(n int64) bool { return b.least <= n && n <= b.most }

func readSelection(session *view.Session) (*selection, error) {
	s := &selection{Session: session}
	var bad string
	if s.ids, bad = view.ParseIDs(strings.Join(s.List("jobs", ""), ",")); bad != "" {
		s.Say("fatal: Bad job/step specified: %s", bad)
		return nil, cli.Exit(1)
	}
	if i := slices.IndexFunc(s.ids, func(id view.ID) bool { return id.Step != "" && id.Step != "batch" }); i >= 0 {
		return nil, fmt.Errorf("%s names a step, and only a job and its script, ID.batch, are recorded", s.ids[i].Text)
	}
	for _, name := range s.List("state", "") {
		state, known := view.ParseState(name)
		if !known {
			s.Say("fatal: unrecognized job state value '%s'", name)
			return nil, cli.Exit(1)
		}
		s.states = append(s.states, state)
	}
	s.query = report.SlurmQuery{Scope: report.SlurmAccounted, Numbers: view.Numbers(s.ids), Names: s.List("name", ""), Requeued: s.Has("duplicates")}
	if users := s.List("user", ""); !s.Has("allusers") && !slices.Contains(users, "-1") {
		view.ForUsers(&s.query, users, s.Client.Login())
		s.query.Mine = s.query.Mine || len(users) == 0 && len(s.ids) == 0 && os.Getuid() != 0
	}
	s.filter = view.Filter{Accounts: s.List("accounts", ""), Partitions: s.List("partition", ""), QOS: s.List("qos", "")}
	var err error
	if s.filter.Nodes, err = hostlist.Expand(s.Value("nodelist", "")); err != nil {
		return nil, fmt.Errorf("--nodelist: %w", err)
	}
	if s.cpus, err = s.readBounds("ncpus"); err != nil {
		return nil, err
	}
	if s.nodes, err = s.readBounds("nnodes"); err != nil {
		return nil, err
	}
	return s, s.readPeriod(time.Now())
}

func (s *selection) readBounds(option string) (b bounds, err error) {
	text, given := s.Last(option)
	if !given {
		return bounds{0, math.MaxInt64}, nil
	}
	least, most, _ := strings.Cut(text, "-")
	if b.least, err = strconv.ParseInt(least, 10, 64); err == nil {
		b.most, err = strconv.ParseInt(cmp.Or(most, least), 10, 64)
	}
	if err != nil {
		return b, fmt.Errorf("--%s=%s is neither a number nor a range such as 2-4", option, text)
	}
	return b, nil
}

// readPeriod has Slurm's defaults. With --state the period is one moment unless it is given an end, and with --jobs it
// has no start unless it is given one.
func (s *selection) readPeriod(now time.Time) error {
	q := &s.query
	for option, target := range map[string]*time.Time{"starttime": &q.Since, "endtime": &q.Until} {
		if text, given := s.Last(option); given {
			var err error
			if *target, err = slurmjob.ParseMoment(text, now, false); err != nil {
				return view.Refuse(s.Run, "Invalid time specification (pos=0): %s", text)
			}
		}
	}
	switch {
	case !q.Since.IsZero() && len(s.states) > 0:
		q.Until = cmp.Or(q.Until, q.Since)
	case !q.Since.IsZero() || len(s.ids) > 0:
	case len(s.states) > 0:
		q.Since = now
	default:
		q.Since = time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	}
	if !q.Until.IsZero() && q.Until.Before(q.Since) {
		return fmt.Errorf("the period starts at %s, after its end at %s: give an earlier --starttime", q.Since.Format(time.DateTime), q.Until.Format(time.DateTime))
	}
	return nil
}

func (s *selection) period() bounds {
	period := bounds{max(0, s.query.Since.Unix()), math.MaxInt64}
	if !s.query.Until.IsZero() {
		period.most = s.query.Until.Unix()
	}
	return period
}

// wasIn reports whether a job had a state at some time in the period.
func (s *selection) wasIn(j view.Job, state report.SlurmState) bool {
	period := s.period()
	overlaps := func(from, until int64) bool {
		return from <= period.most && cmp.Or(until, math.MaxInt64) >= period.least
	}
	switch state {
	case report.SlurmPending:
		return overlaps(j.Submitted, cmp.Or(j.Started, j.Ended)) && j.Started != j.Submitted
	case report.SlurmRunning:
		return j.Started != 0 && overlaps(j.Started, j.Ended)
	}
	return j.State == state && period.has(j.Ended)
}

func (s *selection) matches(j view.Job) bool {
	whole := row{Job: j}
	return s.filter.Matches(j) && s.cpus.has(whole.cpus()) && s.nodes.has(whole.nodes()) &&
		(len(s.states) == 0 || slices.ContainsFunc(s.states, func(state report.SlurmState) bool { return s.wasIn(j, state) }))
}

// rows keeps the order of the jobs.
func (s *selection) rows(jobs []view.Job) (rows []row) {
	// A job that is named only as ID.batch has no row of its own.
	named := map[*report.SlurmJob]bool{}
	if len(s.ids) > 0 {
		jobs = view.Select(jobs, s.ids)
		for _, j := range view.Select(jobs, slices.DeleteFunc(slices.Clone(s.ids), func(id view.ID) bool { return id.Step != "" })) {
			named[j.SlurmJob] = true
		}
	}
	if s.Has("array") {
		jobs = view.Unfold(jobs)
	}
	for _, j := range jobs {
		if !s.matches(j) {
			continue
		}
		hasScript := j.Started != 0 && !j.Request.Interactive && !s.Has("allocations")
		own := len(s.ids) == 0 || named[j.SlurmJob] || !hasScript
		if s.Has("truncate") {
			j = s.truncated(j)
		}
		if own {
			rows = append(rows, row{Job: j})
		}
		if hasScript {
			rows = append(rows, row{Job: j, batch: true})
		}
	}
	return rows
}

func (s *selection) truncated(j view.Job) view.Job {
	if j.Started == 0 {
		return j
	}
	period, within := s.period(), *j.SlurmJob
	within.Ended = min(cmp.Or(j.Ended, j.Now), period.most)
	within.Started = min(max(j.Started, period.least), within.Ended)
	j.SlurmJob = &within
	return j
}
