package parallel

import (
	"errors"
	"regexp"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/member/parallel"
	"caravan/gangctl/internal/member/step"
)

// commandLine is what the user typed.
type commandLine struct {
	parallel.Options
	help bool
}

// option is one flag. Its names are separated by spaces, and it takes a value only if it has a
// valueName.
type option struct {
	names, valueName, help string
	set                    func(value string) error
}

func (o *commandLine) table() []option {
	return []option{
		{"j jobs P max-procs", "N", "Steps at once on each member: N, N%, +N or -N of its cores, or 0 for 256.", o.setJobs},
		{"gpus", "N", "GPUs for each step: 0.001 to 1, or a whole number.", cli.Into(&o.Need.Milli, step.ParseMilli)},
		{"cpus", "N", "Cores for each step.", cli.Into(&o.Need.CPUs, wholeNumberFrom(1))},
		{"local", "", "Run on this member only, whatever its rank.", setTo(&o.Local, true)},
		{"member-wait", "TIME", "How long to wait for members that never answer (default 1m).", cli.Into(&o.MemberWait, parseDuration)},
		{"workdir wd", "DIR", "Run the steps in this folder.", cli.Into(&o.Dir, nonEmpty)},
		{"a arg-file", "FILE", "Read arguments from a file; - is standard input.", o.addFile},
		{"0 null", "", "A NUL ends each value.", setTo(&o.Delimiter, "\x00")},
		{"d delimiter", "TEXT", `TEXT ends each value; \n and the like are understood.`, cli.Into(&o.Delimiter, parseDelimiter)},
		{"C colsep", "REGEXP", "Split each value into {1}, {2} and so on.", cli.Into(&o.Columns, regexp.Compile)},
		{"link xapply", "", "Pair the sources instead of multiplying them.", setTo(&o.Link, true)},
		{"r no-run-if-empty", "", "Skip blank values.", setTo(&o.SkipEmpty, true)},
		{"n max-args", "N", "Give each step N arguments.", cli.Into(&o.MaxArgs, wholeNumberFrom(0))},
		{"N max-replace-args", "N", "As -n, and repeat the word around {} for each.", o.setMaxReplaceArgs},
		{"I", "TEXT", "Use TEXT in place of {}.", cli.Into(&o.Replace, parseReplacement)},
		{"q quote", "", "Keep the command's words from the shell.", setTo(&o.Quote, true)},
		{"k keep-order", "", "Print output in the order of the input.", setTo(&o.KeepOrder, true)},
		{"group", "", "Print a step's output when it ends (the default).", setTo(&o.Grouping, parallel.ByStep)},
		{"line-buffer linebuffer lb", "", "Print whole lines as they come.", setTo(&o.Grouping, parallel.ByLine)},
		{"u ungroup", "", "Print output as it comes.", setTo(&o.Grouping, parallel.Ungrouped)},
		{"tag", "", "Start each line with the step's arguments.", setTo(&o.TagArgs, true)},
		{"tagstring tag-string", "TEXT", "Start each line with TEXT, which may have replacement strings.", cli.Into(&o.Tag, nonEmpty)},
		{"v", "", "Print each command before its output.", setTo(&o.Verbose, true)},
		{"dry-run dryrun", "", "Print the commands, and run none.", setTo(&o.DryRun, true)},
		{"bar progress eta", "", "Show progress on standard error.", setTo(&o.ShowProgress, true)},
		{"joblog jl", "FILE", "Log each finished step; +FILE appends, and - is standard output.", o.setJoblog},
		{"resume", "", "Skip the steps that are in the job log.", setTo(&o.Resume, true)},
		{"resume-failed", "", "Skip the steps that the job log shows as successful.", setTo(&o.ResumeFailed, true)},
		{"retries", "N", "Try a failing step N times in all.", cli.Into(&o.Tries, wholeNumberFrom(0))},
		{"halt halt-on-error", "WHEN", "Stop early: never, or now or soon with fail, success or done, as in now,fail=1.", cli.Into(&o.Halt, parseHalt)},
		{"timeout", "TIME", "End a step after TIME: seconds, or as in 1h30m.", cli.Into(&o.Timeout, parseDuration)},
		{"delay", "TIME", "Leave TIME between the starts of steps.", cli.Into(&o.Delay, parseDuration)},
		{"env", "NAME", "Has no effect: steps get all exported variables and functions.", ignore},
		{"will-cite no-notice", "", "Has no effect.", ignore},
		{"h help", "", "Print this.", setTo(&o.help, true)},
	}
}

// setTo returns the setter of a switch, which stores a fixed value in field.
func setTo[T any](field *T, value T) func(string) error {
	return func(string) error {
		*field = value
		return nil
	}
}

func ignore(string) error { return nil }

func (o *commandLine) setJobs(value string) error {
	jobs, err := parseJobs(value)
	o.Jobs = jobs
	return err
}

func (o *commandLine) addFile(value string) error {
	o.Sources = append(o.Sources, parallel.Source{File: value})
	_, err := nonEmpty(value)
	return err
}

func (o *commandLine) setJoblog(value string) error {
	o.JobLog, o.AppendLog = strings.CutPrefix(value, "+")
	if o.JobLog == "" {
		return errors.New("must name a file")
	}
	return nil
}

func (o *commandLine) setMaxReplaceArgs(value string) error {
	o.RepeatWord = true
	return cli.Into(&o.MaxArgs, wholeNumberFrom(0))(value)
}
