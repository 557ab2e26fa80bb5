package getopt

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/report"
	"caravan/internal/version"
)

// SlurmVersion is the release of Slurm that the commands are compared with. Programs choose their options by it.
const SlurmVersion = "22.05.8"

// Program declares one of Slurm's commands. It gets --help, --usage and --version by itself, and -h and -V unless
// its Options use those letters.
type Program struct {
	// Args is what follows the options in the usage line.
	Name, Args, Summary string
	Options             []Option
	// OptionsFirst ends the options at the first other word, for a command that takes a command line.
	OptionsFirst bool
	// UsageStatus is the exit status for an option that is unknown or refused. It is 1 if left out.
	UsageStatus int
	// Main may return a Failure, a cli.Exit, or any other error, which gives the exit status 1.
	Main func(context.Context, *Run) error
}

// Run is one call of a Program.
type Run struct {
	cli.Streams
	// Given has the options of the command line that are neither ignored nor refused, and Words the other words.
	Given []Given
	Words []string

	program *Program
}

// Failure is an error with an exit status. It is printed after the command's name and "error:", line by line.
type Failure struct {
	Status int
	Err    error
}

func (f Failure) Error() string { return f.Err.Error() }

func (f Failure) Unwrap() error { return f.Err }

// Command returns the subcommand of "gangctl slurm".
func (p Program) Command() cli.Command {
	return cli.Command{
		Name: p.Name, Args: p.Args, Summary: p.Summary, Raw: true, RawFlags: p.flags,
		Setup: func(*flag.FlagSet) cli.Action { return p.run },
	}
}

func (p Program) flags() map[string]string {
	flags := map[string]string{}
	for _, option := range p.Options {
		if option.Ignored == "" && option.Refused == "" {
			flags["--"+option.Name] = option.Value
		}
	}
	return flags
}

func (p Program) withStandardOptions() []Option {
	options := slices.Clone(p.Options)
	for _, standard := range []Option{{Name: "help", Short: "h", Aliases: []string{"usage"}}, {Name: "version", Short: "V"}} {
		if slices.ContainsFunc(p.Options, func(o Option) bool { return o.Short == standard.Short }) {
			standard.Short = ""
		}
		options = append(options, standard)
	}
	return options
}

func (p Program) run(ctx context.Context, std cli.Streams, args []string) error {
	r := &Run{Streams: std, program: &p}
	given, words, err := Parse(p.withStandardOptions(), args, p.OptionsFirst)
	has := func(name string) bool {
		return slices.ContainsFunc(given, func(g Given) bool { return g.Name == name })
	}
	switch {
	case err != nil:
		r.Say("%v", err)
		fmt.Fprintf(r.Err, "Try \"%s --help\" for more information\n", p.Name)
		return cli.Exit(cmp.Or(p.UsageStatus, 1))
	case has("help"):
		return r.printHelp()
	case has("version"):
		fmt.Fprintln(r.Out, "slurm", SlurmVersion)
		// In a job it is mpirun that asks, and the line would land in the job's output.
		if os.Getenv("SLURM_JOB_ID") == "" {
			r.Say("this is Caravan v%s, which behaves as that release of Slurm does", version.Number)
		}
		return nil
	}
	r.Words = words
	if r.Given, err = r.Vet(given, ""); err == nil {
		err = p.Main(ctx, r)
	}
	if err == nil || errors.As(err, new(cli.Exit)) {
		return err
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		r.Say("error: %s", line)
	}
	failure := Failure{Status: 1}
	errors.As(err, &failure)
	return cli.Exit(failure.Status)
}

// Vet warns of the options that are ignored, and returns the others, unless some are refused. place says where
// they stand, such as "job.sh, line 3", and is "" for the command line.
func (r *Run) Vet(given []Given, place string) (kept []Given, err error) {
	if place != "" {
		place += ": "
	}
	var refusals []error
	for _, g := range given {
		switch {
		case g.Refused != "":
			refusals = append(refusals, fmt.Errorf("%s--%s is not supported: %s", place, g.Name, g.Refused))
		case g.Anyway != "" && g.Text == g.Anyway:
		case g.Ignored != "":
			r.Warn("%s--%s is ignored: %s", place, g.Name, g.Ignored)
		default:
			kept = append(kept, g)
		}
	}
	if refusals != nil {
		return nil, r.UsageError(errors.Join(refusals...))
	}
	return kept, nil
}

// UsageError gives an error the exit status of a wrong option.
func (r *Run) UsageError(err error) error {
	return Failure{Status: cmp.Or(r.program.UsageStatus, 1), Err: err}
}

// Name is that of the command.
func (r *Run) Name() string { return r.program.Name }

// Last returns the value that an option was last given on the command line.
func (r *Run) Last(name string) (text string, given bool) {
	for _, g := range slices.Backward(r.Given) {
		if g.Name == name {
			return g.Text, true
		}
	}
	return "", false
}

// Has reports whether the command line has an option.
func (r *Run) Has(name string) bool {
	_, given := r.Last(name)
	return given
}

// Say prints one line on standard error, after the command's name.
func (r *Run) Say(format string, args ...any) {
	fmt.Fprintf(r.Err, "%s: %s\n", r.program.Name, report.Printable(fmt.Sprintf(format, args...)))
}

// Warn is Say for a warning.
func (r *Run) Warn(format string, args ...any) { r.Say("warning: "+format, args...) }

// Connect returns a client for the cluster that the variables NOMAD_ADDR, CARAVAN_ADDR and so on name.
func (r *Run) Connect() (*remote.Client, error) {
	return connect.ControllerFlags(flag.NewFlagSet("", flag.ContinueOnError)).Connect(r.Err)
}

func (r *Run) printHelp() error {
	p := r.program
	fmt.Fprintf(r.Out, "Usage: %s\n\n%s\n\n", strings.TrimSpace(p.Name+" [OPTIONS] "+p.Args), p.Summary)
	table := tabwriter.NewWriter(r.Out, 0, 0, 2, ' ', 0)
	var ignored []string
	for _, option := range p.Options {
		switch {
		case option.Ignored != "":
			ignored = append(ignored, "--"+option.Name)
		case option.Refused == "":
			fmt.Fprintf(table, "  %s\t%s\n", option.spelling(), option.Help)
		}
	}
	if ignored != nil {
		fmt.Fprintf(table, "\nIgnored, with a warning: %s\n", strings.Join(ignored, " "))
	}
	return table.Flush()
}

func (o Option) spelling() string {
	text := "    --" + o.Name
	if o.Short != "" {
		text = "-" + o.Short + ", --" + o.Name
	}
	switch {
	case o.Optional:
		return text + "[=" + o.Value + "]"
	case o.Value != "":
		return text + "=" + o.Value
	}
	return text
}
