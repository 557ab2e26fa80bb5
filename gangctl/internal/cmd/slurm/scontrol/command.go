// Package scontrol is Slurm's scontrol, as far as users need it: to look at jobs and nodes, and to change their jobs.
package scontrol

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
)

var options = slices.Concat([]getopt.Option{
	{Name: "all", Short: "a", Help: "the default: no partition is hidden"},
	{Name: "details", Short: "d", Help: "show what a job has on each node"},
	{Name: "hide", Help: "the default: no partition is hidden"},
	{Name: "oneliner", Short: "o", Help: "one line for each record"},
	{Name: "quiet", Short: "Q", Help: "say nothing where there are no records"},
	view.ClustersOption,
	{Name: "verbose", Short: "v", Ignored: "gangctl status tells more"},
	{Name: "uid", Short: "u", Value: "USER", Refused: "a command acts as the owner of its Nomad token"},
}, view.FederationOptions, view.DumpOptions)

const summary = `Show jobs and nodes, and change jobs. The commands:

  show job|node|partition [NAME]    show hostnames|hostlist|hostlistsorted [LIST]    show config    ping
  hold|release|requeue|requeuehold JOBS    update JobId=JOB KEY=VALUE...`

// Command returns scontrol.
func Command() cli.Command {
	command := getopt.Program{Name: "scontrol", Args: "COMMAND", Summary: summary, Options: options, Main: run}.Command()
	command.Summary = "Show jobs and nodes, and hold, release, requeue or update jobs."
	return command
}

// keyword is a word of scontrol's. It may be cut short, down to its first least letters, and have any case.
type keyword struct {
	name  string
	least int
	do    func(ctx context.Context, s *view.Session, words []string) error
}

func (k keyword) is(word string) bool {
	return len(word) >= k.least && strings.HasPrefix(k.name, strings.ToLower(word))
}

func find(keywords []keyword, word string) *keyword {
	if i := slices.IndexFunc(keywords, func(k keyword) bool { return k.is(word) }); i >= 0 {
		return &keywords[i]
	}
	return nil
}

var commands = []keyword{
	{"show", 3, show}, {"ping", 3, ping}, {"update", 1, update}, {"version", 4, version},
	{"hold", 4, eachJob("hold", hold)}, {"uhold", 5, eachJob("uhold", hold)}, {"holdu", 5, eachJob("holdu", hold)},
	{"release", 3, eachJob("release", release)}, {"requeue", 3, eachJob("requeue", requeue)}, {"requeuehold", 8, eachJob("requeuehold", requeueAndHold)},
}

// otherCommands has those of Slurm's that can't be honoured, with what to do instead.
var otherCommands = map[string]string{
	"suspend": "use requeuehold, which stops the job", "resume": "use release", "top": "use update with Priority or Nice",
	"create": "gangctl reserve makes reservations", "delete": "gangctl reserve deletes reservations",
	"write": "only the job itself can read its script", "notify": "nothing listens for messages", "listpids": "the controller knows no processes",
	"reconfigure": "send the controller SIGHUP", "reboot": "use Nomad's commands for nodes", "wait_job": "a job's nodes are ready when it starts",
}

func run(ctx context.Context, r *getopt.Run) error {
	if len(r.Words) == 0 {
		return fmt.Errorf("name a command, since there is no interactive mode: see scontrol --help")
	}
	word := r.Words[0]
	command := find(commands, word)
	if instead, known := otherCommands[strings.ToLower(word)]; known {
		return fmt.Errorf("%s is not supported: %s", word, instead)
	}
	if command == nil {
		return view.Refuse(r, "invalid keyword: %s", word)
	}
	s, err := view.Open(ctx, r)
	if err != nil {
		return err
	}
	return command.do(ctx, s, r.Words[1:])
}

func version(_ context.Context, s *view.Session, _ []string) error {
	_, err := fmt.Fprintln(s.Out, "slurm", getopt.SlurmVersion)
	return err
}

func ping(ctx context.Context, s *view.Session, _ []string) error {
	cluster, err := s.Client.SlurmCluster(ctx)
	fmt.Fprintf(s.Out, "Slurmctld(primary) at %s is %s\n", report.Printable(view.OrNull(cluster.Name)), view.Either(err == nil, "UP", "DOWN"))
	return err
}
