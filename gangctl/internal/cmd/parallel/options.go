package parallel

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"caravan/gangctl/internal/member/step"
)

// grouping says when a step's output is printed.
type grouping int

const (
	byStep grouping = iota
	byLine
	atOnce
)

type options struct {
	command []string
	sources []sourceSpec

	jobs       string
	need       step.Need
	local      bool
	memberWait time.Duration
	dir        string

	delimiter       string
	columns         *regexp.Regexp
	link, skipEmpty bool
	// maxArgs is -1 if not given.
	maxArgs           int
	repeatWord, quote bool
	replace           string

	grouping                   grouping
	keepOrder, verbose, dryRun bool
	tag                        string
	tagArgs, bar               bool

	joblog               string
	appendLog            bool
	resume, resumeFailed bool
	attempts             int
	halt                 haltPolicy
	timeout, delay       time.Duration

	help bool
}

// sourceSpec is a list of values, or else a file, where "-" is standard input.
type sourceSpec struct {
	values []string
	file   string
	linked bool
}

// option is one flag under all its names. Only one with an arg takes a value.
type option struct {
	names, arg, help string
	set              func(value string) error
}

func (o *options) table() []option {
	return []option{
		{"j jobs P max-procs", "N", "Steps at once on each member: N, N%, +N or -N of its cores, or 0 for 256.", o.setJobs},
		{"gpus", "N", "GPUs for each step: 0.001 to 1, or a whole number.", into(&o.need.Milli, step.ParseMilli)},
		{"cpus", "N", "Cores for each step.", into(&o.need.CPUs, count(1))},
		{"local", "", "Run on this member only, whatever its rank.", to(&o.local, true)},
		{"member-wait", "TIME", "How long to wait for members that never answer (default 1m).", into(&o.memberWait, parseDuration)},
		{"workdir wd", "DIR", "Run the steps in this folder.", into(&o.dir, text)},
		{"a arg-file", "FILE", "Read arguments from a file; - is standard input.", o.addFile},
		{"0 null", "", "A NUL ends each value.", to(&o.delimiter, "\x00")},
		{"d delimiter", "TEXT", `TEXT ends each value; \n and the like are understood.`, into(&o.delimiter, parseDelimiter)},
		{"C colsep", "REGEXP", "Split each value into {1}, {2} and so on.", into(&o.columns, regexp.Compile)},
		{"link xapply", "", "Pair the sources instead of multiplying them.", to(&o.link, true)},
		{"r no-run-if-empty", "", "Skip blank values.", to(&o.skipEmpty, true)},
		{"n max-args", "N", "Give each step N arguments.", into(&o.maxArgs, count(0))},
		{"N max-replace-args", "N", "As -n, and repeat the word around {} for each.", o.setMaxReplaceArgs},
		{"I", "TEXT", "Use TEXT in place of {}.", into(&o.replace, parseReplacement)},
		{"q quote", "", "Keep the command's words from the shell.", to(&o.quote, true)},
		{"k keep-order", "", "Print output in the order of the input.", to(&o.keepOrder, true)},
		{"group", "", "Print a step's output when it ends (the default).", to(&o.grouping, byStep)},
		{"line-buffer linebuffer lb", "", "Print whole lines as they come.", to(&o.grouping, byLine)},
		{"u ungroup", "", "Print output as it comes.", to(&o.grouping, atOnce)},
		{"tag", "", "Start each line with the step's arguments.", to(&o.tagArgs, true)},
		{"tagstring tag-string", "TEXT", "Start each line with TEXT, which may have replacement strings.", into(&o.tag, text)},
		{"v", "", "Print each command before its output.", to(&o.verbose, true)},
		{"dry-run dryrun", "", "Print the commands, and run none.", to(&o.dryRun, true)},
		{"bar progress eta", "", "Show progress on standard error.", to(&o.bar, true)},
		{"joblog jl", "FILE", "Log each finished step; +FILE appends, and - is standard output.", o.setJoblog},
		{"resume", "", "Skip the steps that are in the job log.", to(&o.resume, true)},
		{"resume-failed", "", "Skip the steps that the job log shows as successful.", to(&o.resumeFailed, true)},
		{"retries", "N", "Try a failing step N times in all.", into(&o.attempts, count(0))},
		{"halt halt-on-error", "WHEN", "Stop early: never, or now or soon with fail, success or done, as in now,fail=1.", into(&o.halt, parseHalt)},
		{"timeout", "TIME", "End a step after TIME: seconds, or as in 1h30m.", into(&o.timeout, parseDuration)},
		{"delay", "TIME", "Leave TIME between the starts of steps.", into(&o.delay, parseDuration)},
		{"env", "NAME", "Has no effect: steps get all exported variables and functions.", ignore},
		{"will-cite no-notice", "", "Has no effect.", ignore},
		{"h help", "", "Print this.", to(&o.help, true)},
	}
}

func to[T any](field *T, value T) func(string) error {
	return func(string) error {
		*field = value
		return nil
	}
}

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(value string) (err error) {
		*field, err = parse(value)
		return err
	}
}

func ignore(string) error { return nil }

func (o *options) setJobs(value string) error {
	o.jobs = value
	_, err := parseJobs(value, 1)
	return err
}

func (o *options) addFile(value string) error {
	o.sources = append(o.sources, sourceSpec{file: value})
	_, err := text(value)
	return err
}

func (o *options) setJoblog(value string) error {
	if o.joblog, o.appendLog = strings.CutPrefix(value, "+"); o.joblog == "" {
		return errors.New("must name a file")
	}
	return nil
}

func (o *options) setMaxReplaceArgs(value string) error {
	o.repeatWord = true
	return into(&o.maxArgs, count(0))(value)
}

// check refuses options that contradict each other.
func (o *options) check() error {
	var problems []error
	refuse := func(wrong bool, problem string) {
		if wrong {
			problems = append(problems, errors.New(problem))
		}
	}
	refuse((o.resume || o.resumeFailed) && (o.joblog == "" || o.joblog == "-"), "--resume and --resume-failed need --joblog FILE")
	refuse(o.keepOrder && o.grouping == atOnce, "--keep-order needs grouped output, so it can't go with --ungroup")
	refuse((o.tagArgs || o.tag != "") && o.grouping == atOnce, "tags need whole lines: use --line-buffer in place of --ungroup")
	refuse(o.stdinSources() > 1, "only one source can be standard input")
	return errors.Join(problems...)
}

func (o *options) stdinSources() int {
	n := 0
	for _, source := range o.sources {
		if source.file == "-" {
			n++
		}
	}
	return n
}
