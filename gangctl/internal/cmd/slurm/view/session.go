package view

import (
	"context"
	"fmt"
	"os"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/report"
)

// Session is one call of a command that asks the controller.
type Session struct {
	*getopt.Run
	Client *remote.Client
	Style  Style
	// Cluster is the name of the cluster if --clusters was given, and otherwise "".
	Cluster string
}

// The options that several commands have. Open reads the first two.
var (
	ClustersOption  = getopt.Option{Name: "clusters", Aliases: []string{"cluster"}, Short: "M", Value: "NAMES", Help: "this cluster's name, or all"}
	NoConvertOption = getopt.Option{Name: "noconvert", Help: "give sizes of memory in MiB"}
	IterateOption   = getopt.Option{Name: "iterate", Short: "i", Value: "SECONDS", Help: "print the list again and again"}
	// FederationOptions change nothing where there is one cluster.
	FederationOptions = []getopt.Option{{Name: "local", Help: "the default: there is one cluster"}, {Name: "federation", Ignored: "there is one cluster"}}
	// DumpOptions are those of a command that has no such forms.
	DumpOptions = []getopt.Option{{Name: "json", Value: "PARSER", Optional: true, Refused: noDumps}, {Name: "yaml", Value: "PARSER", Optional: true, Refused: noDumps}}
)

const noDumps = "use a format, or gangctl's own commands with -json"

// Open connects. It makes a request only to check --clusters.
func Open(ctx context.Context, r *getopt.Run) (*Session, error) {
	s := &Session{Run: r, Style: Style{Size: Size}}
	var err error
	if s.Style.Clock, err = NewClock(); err != nil {
		r.Say("error: %v", err)
	}
	if r.Has(NoConvertOption.Name) {
		s.Style.Size = SizeIn("M")
	}
	if s.Client, err = r.Connect(); err != nil || !r.Has(ClustersOption.Name) {
		return s, err
	}
	cluster, err := s.Client.SlurmCluster(ctx)
	for _, name := range s.List(ClustersOption.Name, "") {
		if err == nil && name != cluster.Name && name != "all" {
			err = fmt.Errorf("--clusters names %s, and the only cluster is %s", name, cluster.Name)
		}
	}
	s.Cluster = cluster.Name
	return s, err
}

// Value returns the last value of an option, or else that of a variable.
func (s *Session) Value(option, variable string) string {
	if text, given := s.Last(option); given {
		return text
	}
	return os.Getenv(variable)
}

// List returns the items of all uses of an option, or else those of a variable.
func (s *Session) List(option, variable string) (items []string) {
	if !s.Has(option) {
		return List(os.Getenv(variable))
	}
	for _, given := range s.Given {
		if given.Name == option {
			items = append(items, List(given.Text)...)
		}
	}
	return items
}

// Jobs asks the controller, and prints its warnings. found has those of the query's numbers that are known.
func (s *Session) Jobs(ctx context.Context, query report.SlurmQuery) (jobs []Job, found []int64, err error) {
	answer, err := s.Client.SlurmJobs(ctx, query)
	if err != nil {
		return nil, nil, err
	}
	for _, warning := range answer.Warnings {
		s.Warn("%s", warning)
	}
	return s.Style.Jobs(answer), answer.Found, nil
}

// Refuse prints one of those messages of Slurm's that lack the command's name, and gives the exit status 1.
func Refuse(r *getopt.Run, format string, args ...any) error {
	fmt.Fprintln(r.Err, report.Printable(fmt.Sprintf(format, args...)))
	return cli.Exit(1)
}

// Repeat calls show once, or with --iterate until it is interrupted. With dated, or with that option, the time stands above.
func (s *Session) Repeat(ctx context.Context, dated bool, show func() error) error {
	text, repeats := s.Last(IterateOption.Name)
	pause, err := time.ParseDuration(text + "s")
	if repeats && (err != nil || pause < time.Second) {
		return fmt.Errorf("--iterate=%s is not a number of seconds", text)
	}
	for {
		if (dated || repeats) && !s.Has("noheader") {
			fmt.Fprintln(s.Out, time.Now().Format("Mon Jan 02 15:04:05 2006"))
		}
		if s.Cluster != "" && !s.Has("noheader") {
			fmt.Fprintln(s.Out, "CLUSTER:", report.Printable(s.Cluster))
		}
		if err := show(); err != nil || !repeats {
			return err
		}
		if fmt.Fprintln(s.Out); !backoff.Sleep(ctx, pause) {
			return nil
		}
	}
}

// ChooseLayout reads --format or --Format, or else the command's two variables, or else a default for --format. A command
// whose options choose another default passes "" for the variables' prefix.
func ChooseLayout[Row any](s *Session, fields Fields[Row], prefix, standard, what string) (Layout[Row], error) {
	short, hasShort := s.Last("format")
	long, hasLong := s.Last("Format")
	if !hasShort && !hasLong && prefix != "" {
		short, long = os.Getenv(prefix+"_FORMAT"), os.Getenv(prefix+"_FORMAT2")
	}
	parse, format := fields.ParseShort, standard
	switch {
	case hasShort && hasLong:
		return nil, fmt.Errorf("-O (--Format) is incompatible with -o (--format)")
	case short != "" || hasShort:
		format = short
	case long != "":
		parse, format = fields.ParseLong, long
	}
	layout, err := parse(format)
	if err != nil {
		return nil, fmt.Errorf("Invalid %s format specification: %w", what, err) //nolint:staticcheck // This is Slurm's message.
	}
	return layout, nil
}
