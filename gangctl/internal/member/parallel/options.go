package parallel

import (
	"errors"
	"regexp"
	"time"

	"caravan/gangctl/internal/member/step"
)

// MaxSlots is the most steps that one run has going on one member at once.
const MaxSlots = 4096

// Grouping says when a step's output is printed.
type Grouping int

// Output is printed when its step has ended, when a line is complete, or as soon as it is written.
const (
	ByStep Grouping = iota
	ByLine
	Ungrouped
)

// Options describe one run. They mean what GNU parallel's options of like names do.
type Options struct {
	// Command is the template of each step's command, and Sources give the values to put into it.
	Command []string
	Sources []Source

	// Jobs returns how many steps run at once on a member with so many cores. If it is nil, as many
	// run as Need allows, or one for each core if Need is zero.
	Jobs func(cores int) int
	Need step.Need
	// Local keeps all steps on this member.
	Local bool
	// MemberWait is how long to wait for members that never answer.
	MemberWait time.Duration
	Dir        string

	// Delimiter ends each value in a file. If it is empty, the values are lines.
	Delimiter       string
	Columns         *regexp.Regexp
	Link, SkipEmpty bool
	// MaxArgs is how many arguments each step gets, or -1 if the user didn't say.
	MaxArgs           int
	RepeatWord, Quote bool
	// Replace is the text that stands for the arguments in Command. If it is empty, "{}" does.
	Replace string

	Grouping                   Grouping
	KeepOrder, Verbose, DryRun bool
	Tag                        string
	TagArgs, ShowProgress      bool

	// JobLog is the path of the job log, or "-" for standard output.
	JobLog               string
	AppendLog            bool
	Resume, ResumeFailed bool
	// Tries is how often a failing step is run in all. Every step is run at least once.
	Tries          int
	Halt           HaltPolicy
	Timeout, Delay time.Duration
}

// Source is one source of values: the list Values or, if File is set, a file. The file "-" is
// standard input.
type Source struct {
	Values []string
	File   string
	// Linked pairs the values with those of the previous source, instead of multiplying them.
	Linked bool
}

// Check refuses options that contradict each other.
func (o *Options) Check() error {
	var problems []error
	refuse := func(wrong bool, problem string) {
		if wrong {
			problems = append(problems, errors.New(problem))
		}
	}
	refuse((o.Resume || o.ResumeFailed) && (o.JobLog == "" || o.JobLog == "-"), "--resume and --resume-failed need --joblog FILE")
	refuse(o.KeepOrder && o.Grouping == Ungrouped, "--keep-order needs grouped output, so it can't go with --ungroup")
	refuse((o.TagArgs || o.Tag != "") && o.Grouping == Ungrouped, "tags need whole lines: use --line-buffer in place of --ungroup")
	refuse(o.stdinSources() > 1, "only one source can be standard input")
	return errors.Join(problems...)
}

func (o *Options) stdinSources() int {
	n := 0
	for _, source := range o.Sources {
		if source.File == "-" {
			n++
		}
	}
	return n
}
