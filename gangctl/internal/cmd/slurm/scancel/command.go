// Package scancel is Slurm's scancel: it cancels jobs, or sends them a signal.
package scancel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob/hostlist"
)

var filterOptions = []getopt.Option{
	{Name: "account", Short: "A", Value: "ACCOUNT", Help: "only the jobs of this account"},
	{Name: "me", Help: "only your jobs"},
	{Name: "name", Aliases: []string{"jobname"}, Short: "n", Value: "NAME", Help: "only the jobs with this name"},
	{Name: "nodelist", Short: "w", Value: "NODES", Help: "only the jobs on these nodes"},
	{Name: "partition", Short: "p", Value: "PARTITION", Help: "only the jobs in this partition"},
	{Name: "qos", Short: "q", Value: "QOS", Help: "only the jobs with this QOS"},
	{Name: "reservation", Short: "R", Value: "NAME", Help: "only the jobs of this reservation"},
	{Name: "state", Short: "t", Value: "PENDING|RUNNING", Help: "only the jobs in this state"},
	{Name: "user", Short: "u", Value: "USER", Help: "only the jobs of this owner"},
}

var options = append([]getopt.Option{
	{Name: "batch", Short: "b", Help: "signal only the script's shell"},
	{Name: "full", Short: "f", Help: "signal the script, what it has started, and the steps"},
	{Name: "quiet", Short: "Q", Help: "say nothing of jobs that have ended"},
	{Name: "signal", Short: "s", Value: "SIGNAL", Help: "send a signal to the job's steps, and don't cancel it"},
	{Name: "verbose", Short: "v", Help: "say what is done"},
	{Name: "ctld", Help: "the default: the controller does it"},
	view.ClustersOption,
	{Name: "hurry", Short: "H", Ignored: "there are no burst buffers"},
	{Name: "interactive", Short: "i", Refused: "look at the jobs with squeue first"},
	{Name: "wckey", Value: "KEY", Refused: "there are no such keys"},
	{Name: "sibling", Value: "CLUSTER", Refused: "there is one cluster"},
	{Name: "cron", Short: "c", Refused: "there is no scrontab"},
}, filterOptions...)

// Command returns scancel.
func Command() cli.Command {
	return getopt.Program{Name: "scancel", Args: "[JOB[_INDEX][.STEP]...]", Summary: "Cancel jobs, or send them a signal.", Options: options, Main: run}.Command()
}

// request is what the command line asks for.
type request struct {
	*view.Session
	ids    []view.ID
	query  report.SlurmQuery
	filter view.Filter
	states []report.SlurmState
	// signal is 0 for a cancel.
	signal int
	failed bool
}

func run(ctx context.Context, r *getopt.Run) error {
	session, err := view.Open(ctx, r)
	if err != nil {
		return err
	}
	q := &request{Session: session}
	for _, read := range []func() error{q.readSignal, q.readFilters, q.readJobs} {
		if err := read(); err != nil {
			return err
		}
	}
	jobs, found, err := q.Jobs(ctx, q.query)
	if err != nil {
		return err
	}
	q.carryOut(ctx, jobs, found)
	if q.failed {
		return cli.Exit(1)
	}
	return nil
}

// value is that of an option, or else of its variable.
func (q *request) value(option string) string {
	return q.Value(option, "SCANCEL_"+strings.ToUpper(option))
}

func (q *request) readFilters() (err error) {
	// An empty value, as from a variable that isn't set, must not choose every job.
	for _, given := range q.Given {
		if given.Value != "" && len(view.List(strings.TrimSpace(given.Text))) == 0 {
			return fmt.Errorf("--%s has an empty value", given.Name)
		}
	}
	list := func(option string) []string { return view.List(q.value(option)) }
	q.query = report.SlurmQuery{Scope: report.SlurmActive, Mine: q.Has("me")}
	if name := q.value("name"); name != "" {
		q.query.Names = []string{name}
	}
	view.ForUsers(&q.query, list("user"), q.Client.Login())
	q.filter = view.Filter{Accounts: list("account"), Partitions: list("partition"), QOS: list("qos"), Reservations: list("reservation")}
	for _, name := range q.List("state", "SCANCEL_STATE") {
		state, _ := view.ParseState(name)
		if state != report.SlurmPending && state != report.SlurmRunning && state != "SUSPENDED" {
			_ = view.Refuse(q.Run, "Invalid job state specified: %s", name)
			return view.Refuse(q.Run, "Valid job states are PENDING, RUNNING, and SUSPENDED")
		}
		q.states = append(q.states, state)
	}
	if q.filter.Nodes, err = hostlist.Expand(q.Value("nodelist", "")); err != nil {
		return fmt.Errorf("--nodelist: %w", err)
	}
	return nil
}

func (q *request) readJobs() error {
	var bad string
	if q.ids, bad = view.ParseIDs(strings.Join(q.Words, ",")); bad != "" {
		return fmt.Errorf("Invalid job id %s", bad) //nolint:staticcheck // This is Slurm's message.
	}
	if q.query.Numbers = view.Numbers(q.ids); len(q.ids) > 0 {
		return nil
	}
	if len(q.Words) > 0 || !slices.ContainsFunc(filterOptions, func(o getopt.Option) bool { return q.Has(o.Name) }) {
		return errors.New("No job identification provided") //nolint:staticcheck // This is Slurm's message.
	}
	// A token may stop the jobs of all who share its namespace, where Slurm would spare them.
	q.query.Mine = q.query.Mine || len(q.query.Users) == 0
	return nil
}
