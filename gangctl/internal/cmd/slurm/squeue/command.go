// Package squeue is Slurm's squeue: the jobs that wait or run.
package squeue

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob/hostlist"
)

const (
	standardFormat = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
	longFormat     = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
	startFormat    = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
)

var options = slices.Concat([]getopt.Option{
	{Name: "account", Aliases: []string{"accounts"}, Short: "A", Value: "ACCOUNTS", Help: "only the jobs of these accounts"},
	{Name: "all", Short: "a", Help: "also the Caravan jobs that weren't submitted with Slurm's commands"},
	{Name: "array", Short: "r", Help: "a line for each task of an array"},
	{Name: "format", Short: "o", Value: "FORMAT", Help: `columns by their letters, as in "%.18i %j"`},
	{Name: "Format", Short: "O", Value: "FIELDS", Help: "columns by their names, as in JobID:.18,Name"},
	{Name: "hide", Help: "the opposite of --all"},
	{Name: "jobs", Aliases: []string{"job"}, Short: "j", Value: "IDS", Help: "only these jobs"},
	{Name: "long", Short: "l", Help: "also the time limit, and the state in full"},
	{Name: "me", Help: "only your jobs"},
	{Name: "name", Short: "n", Value: "NAMES", Help: "only the jobs with these names"},
	{Name: "nodelist", Aliases: []string{"node", "nodes"}, Short: "w", Value: "NODES", Help: "only the jobs on these nodes"},
	{Name: "noheader", Short: "h", Help: "no line of headers"},
	{Name: "only-job-state", Help: "only the ID and the state"},
	{Name: "partition", Aliases: []string{"partitions"}, Short: "p", Value: "PARTITIONS", Help: "only the jobs in these partitions"},
	{Name: "priority", Short: "P", Help: "the default: a job has one partition"},
	{Name: "qos", Short: "q", Value: "QOS", Help: "only the jobs with these QOS"},
	{Name: "reservation", Short: "R", Value: "NAME", Help: "only the jobs of this reservation"},
	{Name: "sort", Short: "S", Value: "KEYS", Help: "the order, by the letters of columns, as in P,-i"},
	{Name: "start", Help: "the pending jobs, with their expected starts"},
	{Name: "states", Short: "t", Value: "STATES", Help: "only the jobs in these states, or all"},
	{Name: "user", Aliases: []string{"users"}, Short: "u", Value: "USERS", Help: "only the jobs of these owners"},
	view.ClustersOption, view.IterateOption, view.NoConvertOption,
	{Name: "verbose", Short: "v", Ignored: "gangctl status tells more"},
	{Name: "sibling", Ignored: "there is one cluster"},
	{Name: "steps", Short: "s", Value: "STEPS", Optional: true, Refused: "steps run without the controller, which keeps no list of them"},
	{Name: "licenses", Short: "L", Value: "NAMES", Refused: "there are no licenses"},
}, view.FederationOptions, view.DumpOptions)

// Command returns squeue.
func Command() cli.Command {
	return getopt.Program{Name: "squeue", Summary: "List the jobs that wait or run.", Options: options, Main: run}.Command()
}

// listing is what the options ask for.
type listing struct {
	*view.Session
	query  report.SlurmQuery
	ids    []view.ID
	filter view.Filter
	// states is nil for all.
	states []report.SlurmState
	layout view.Layout[view.Job]
	order  func(a, b view.Job) int
}

func run(ctx context.Context, r *getopt.Run) error {
	if len(r.Words) > 0 {
		return fmt.Errorf("Unrecognized option: %s", r.Words[0]) //nolint:staticcheck // This is Slurm's message.
	}
	session, err := view.Open(ctx, r)
	if err != nil {
		return err
	}
	l := &listing{Session: session}
	for _, read := range []func() error{l.readFilters, l.readStates, l.readLayout} {
		if err := read(); err != nil {
			return err
		}
	}
	return l.Repeat(ctx, r.Has("long"), func() error { return l.show(ctx) })
}

func (l *listing) readFilters() (err error) {
	var bad string
	if l.ids, bad = view.ParseIDs(strings.Join(l.List("jobs", ""), ",")); bad != "" {
		return fmt.Errorf("Invalid job id: %s", bad) //nolint:staticcheck // This is Slurm's message.
	}
	l.query = report.SlurmQuery{
		Numbers: view.Numbers(l.ids), Names: l.List("name", "SQUEUE_NAMES"), Mine: l.Has("me"),
		Others: (l.Has("all") || os.Getenv("SQUEUE_ALL") != "") && !l.Has("hide"),
	}
	if !l.query.Mine || l.Has("user") {
		view.ForUsers(&l.query, l.List("user", "SQUEUE_USERS"), l.Client.Login())
	}
	l.filter = view.Filter{
		Accounts: l.List("account", "SQUEUE_ACCOUNT"), Partitions: l.List("partition", "SQUEUE_PARTITION"),
		QOS: l.List("qos", "SQUEUE_QOS"), Reservations: l.List("reservation", ""),
	}
	if l.filter.Nodes, err = hostlist.Expand(l.Value("nodelist", "")); err != nil {
		return fmt.Errorf("--nodelist: %w", err)
	}
	return nil
}

func (l *listing) readStates() error {
	names := l.List("states", "SQUEUE_STATES")
	if len(names) == 0 && l.Has("start") {
		names = []string{string(report.SlurmPending)}
	}
	l.query.Scope = report.SlurmActive
	if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, "all") }) {
		l.query.Scope = report.SlurmRecent
		return nil
	}
	for _, name := range names {
		state, known := view.ParseState(name)
		if !known {
			return fmt.Errorf("Invalid job state specified: %s\nValid job states include: %s", name, view.StateNames()) //nolint:staticcheck // This is Slurm's message.
		}
		if l.states = append(l.states, state); state.Ended() {
			l.query.Scope = report.SlurmRecent
		}
	}
	return nil
}

func (l *listing) readLayout() (err error) {
	variables, format, order := "SQUEUE", standardFormat, "P,t,-p"
	switch {
	case l.Has("start"):
		variables, format, order = "", startFormat, "S"
	case l.Has("long"):
		variables, format = "", longFormat
	case l.Has("only-job-state"):
		variables, format = "", "%.18i %.2t"
	}
	if l.layout, err = view.ChooseLayout(l.Session, fields, variables, format, "job"); err == nil {
		l.order, err = fields.ParseSort(cmp.Or(l.Value("sort", "SQUEUE_SORT"), order))
	}
	return err
}

func (l *listing) show(ctx context.Context) error {
	jobs, found, err := l.Jobs(ctx, l.query)
	if err != nil {
		return err
	}
	if len(l.ids) == 1 && len(found) == 0 {
		return view.Refuse(l.Run, "slurm_load_jobs error: Invalid job id specified")
	}
	if len(l.ids) > 0 {
		jobs = view.Select(jobs, l.ids)
	}
	jobs = slices.DeleteFunc(jobs, func(j view.Job) bool {
		return !l.filter.Matches(j) || l.states != nil && !slices.Contains(l.states, j.QueueState())
	})
	if l.Has("array") || os.Getenv("SQUEUE_ARRAY") != "" {
		jobs = view.Unfold(jobs)
	}
	// The controller's order is that of the numbers.
	slices.SortStableFunc(jobs, l.order)
	return l.layout.Print(l.Out, jobs, !l.Has("noheader"))
}
