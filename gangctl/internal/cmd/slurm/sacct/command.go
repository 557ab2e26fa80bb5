// Package sacct is Slurm's sacct, which lists the jobs of the past and the present, and the little of sacctmgr that
// programs call to check an account.
package sacct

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
)

var options = slices.Concat([]getopt.Option{
	{Name: "accounts", Short: "A", Value: "ACCOUNTS", Help: "only the jobs of these accounts"},
	{Name: "allocations", Short: "X", Help: "no rows for the scripts"},
	{Name: "allusers", Short: "a", Help: "everybody's jobs"},
	{Name: "allclusters", Short: "L", Help: "the default: there is one cluster"},
	{Name: "array", Help: "a row for each pending task of an array"},
	{Name: "brief", Short: "b", Help: "only the ID, the state and the exit code"},
	{Name: "delimiter", Value: "TEXT", Help: "in place of | in the parsable forms"},
	{Name: "duplicates", Short: "D", Help: "also the earlier attempts of a requeued job"},
	{Name: "endtime", Short: "E", Value: "TIME", Help: "the end of the period"},
	{Name: "expand-patterns", Help: "the default: the paths of the streams are filled in"},
	{Name: "format", Aliases: []string{"fields"}, Short: "o", Value: "FIELDS", Help: "the columns, as in JobID,JobName%30"},
	{Name: "helpformat", Short: "e", Help: "list the fields"},
	{Name: "jobs", Short: "j", Value: "IDS", Help: "only these jobs"},
	{Name: "long", Short: "l", Help: "many columns"},
	{Name: "name", Value: "NAMES", Help: "only the jobs with these names"},
	{Name: "ncpus", Short: "I", Value: "MIN[-MAX]", Help: "only the jobs with so many CPUs"},
	{Name: "nnodes", Short: "i", Value: "MIN[-MAX]", Help: "only the jobs with so many nodes"},
	{Name: "nodelist", Short: "N", Value: "NODES", Help: "only the jobs that ran on these nodes"},
	{Name: "partition", Short: "r", Value: "PARTITIONS", Help: "only the jobs in these partitions"},
	{Name: "qos", Short: "q", Value: "QOS", Help: "only the jobs with these QOS"},
	{Name: "starttime", Short: "S", Value: "TIME", Help: "the start of the period; by default midnight"},
	{Name: "state", Short: "s", Value: "STATES", Help: "only the jobs that were in these states in the period"},
	{Name: "truncate", Short: "T", Help: "count only the time within the period"},
	{Name: "units", Value: "K|M|G|T|P", Help: "the unit for sizes of memory"},
	{Name: "user", Aliases: []string{"uid"}, Short: "u", Value: "USERS", Help: "only the jobs of these owners"},
	view.ClustersOption, view.NoConvertOption,
	{Name: "verbose", Short: "v", Ignored: "gangctl history tells more"},
	{Name: "whole-hetjob", Value: "YES|NO", Optional: true, Ignored: "there are no heterogeneous jobs"},
	{Name: "batch-script", Short: "B", Refused: "only the job itself can read its script"},
	{Name: "env-vars", Refused: "only the job itself can read its environment"},
	{Name: "group", Aliases: []string{"gid"}, Short: "g", Value: "GROUPS", Refused: "jobs have owners, and no groups"},
	{Name: "completion", Short: "c", Refused: "the history is the only record"},
	{Name: "file", Short: "f", Value: "FILE", Refused: "the history is the only record"},
	{Name: "associations", Short: "x", Value: "IDS", Refused: "there are no associations"},
	{Name: "wckeys", Short: "W", Value: "KEYS", Refused: "there are no such keys"},
	{Name: "constraints", Short: "C", Value: "FEATURES", Refused: printAndFilter},
	{Name: "flags", Short: "F", Value: "FLAGS", Refused: "jobs have no such flags"},
	{Name: "reason", Short: "R", Value: "REASONS", Refused: printAndFilter},
	{Name: "timelimit-min", Short: "k", Value: "TIME", Refused: printAndFilter},
	{Name: "timelimit-max", Short: "K", Value: "TIME", Refused: printAndFilter},
}, tableOptions, view.FederationOptions, view.DumpOptions)

const printAndFilter = "print that field with --format, and filter the lines"

// Command returns sacct.
func Command() cli.Command {
	return getopt.Program{Name: "sacct", Summary: "List jobs, also those that have ended.", Options: options, Main: run}.Command()
}

func run(ctx context.Context, r *getopt.Run) error {
	if len(r.Words) > 0 {
		return fmt.Errorf("Unknown arguments:\n %s", strings.Join(r.Words, "\n ")) //nolint:staticcheck // This is Slurm's message.
	}
	if r.Has("helpformat") {
		listFields(r)
		return nil
	}
	s, err := view.Open(ctx, r)
	if err != nil {
		return err
	}
	if unit, given := r.Last("units"); given {
		if s.Style.Size = view.SizeIn(unit); s.Style.Size == nil {
			return fmt.Errorf("--units=%s is not one of K, M, G, T and P", unit)
		}
	}
	columns, bad := chooseColumns(fields, columnNames(s))
	if bad != "" {
		return fmt.Errorf("Invalid field requested: %q", bad) //nolint:staticcheck // This is Slurm's message.
	}
	chosen, err := readSelection(s)
	if err != nil {
		return err
	}
	jobs, _, err := s.Jobs(ctx, chosen.query)
	if err != nil {
		return err
	}
	if names := unknownAmong(columns); names != "" {
		r.Warn("Caravan doesn't record these, so they are empty or zero: %s", names)
	}
	return printTable(r, columns, chosen.rows(jobs))
}

func columnNames(s *view.Session) (names []string) {
	for _, given := range s.Given {
		names = append(names, view.List(map[string]string{"format": given.Text, "brief": briefFormat, "long": longFormat}[given.Name])...)
	}
	if len(names) == 0 {
		return view.List(cmp.Or(os.Getenv("SACCT_FORMAT"), standardFormat))
	}
	return names
}

func listFields(r *getopt.Run) {
	for line := range slices.Chunk(fields, 4) {
		var names []string
		for _, f := range line {
			names = append(names, view.Pad(f.name, 19, false))
		}
		fmt.Fprintln(r.Out, strings.Join(names, " "))
	}
}
