package option

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/getopt"
)

// UsageStatus is the exit status of the three commands for a wrong option.
const UsageStatus = 255

// Line is the words of one #SBATCH line, and Place says which that is.
type Line struct {
	Place string
	Words []string
}

// Read returns the options of a call, from the directives of its script, if any, from this process's variables and
// from the command line. It prints warnings, and reports all that is wrong.
func Read(r *getopt.Run, command Commands, directives []Line) (*Options, error) {
	o := &Options{Origins: map[string]Origin{}}
	reader := reader{run: r, options: o, byName: map[string]*declaration{}}
	declarations := o.declarations(command)
	for i, d := range declarations {
		reader.byName[d.Name] = &declarations[i]
	}
	if len(directives) > 0 {
		declared := Declared(command)
		for _, line := range directives {
			reader.readDirective(declared, line)
		}
	}
	for _, v := range variablesOf(command) {
		reader.readVariable(v)
	}
	reader.apply(r.Given, CommandLine, "")
	if len(r.Words) > 0 && r.Words[0] == ":" {
		reader.problems = append(reader.problems, errHeterogeneous)
	}
	if reader.problems != nil {
		return nil, r.UsageError(errors.Join(reader.problems...))
	}
	return o, o.checkMemory()
}

var errHeterogeneous = errors.New("a heterogeneous job is not supported: a jobspec with several groups does the same")

type reader struct {
	run      *getopt.Run
	options  *Options
	byName   map[string]*declaration
	problems []error
}

func (r *reader) readDirective(declared []getopt.Option, line Line) {
	given, words, err := getopt.Parse(declared, line.Words, true)
	switch {
	case err == nil && len(words) > 0 && slices.Contains([]string{"hetjob", "packjob"}, strings.ToLower(words[0])):
		err = errHeterogeneous
	case err == nil && len(words) > 0:
		err = fmt.Errorf("%.80q is neither an option nor an option's value: put quotes around a value with spaces, and none around =", words[0])
	}
	if err != nil {
		r.problems = append(r.problems, fmt.Errorf("%s: %w", line.Place, err))
		return
	}
	r.apply(given, Directive, line.Place)
}

func (r *reader) readVariable(v variable) {
	d := r.byName[v.option]
	text, set := os.LookupEnv(v.name)
	isSwitch := d.Value == "" || d.Name == "exclusive"
	switch {
	case !set, text == "" && !isSwitch:
	case !isSwitch:
		r.apply([]getopt.Given{{Option: &d.Option, Text: text}}, Variable, v.name)
	case text != "0" && !strings.EqualFold(text, "no"):
		r.apply([]getopt.Given{{Option: &d.Option}}, Variable, v.name)
	}
}

func (r *reader) apply(given []getopt.Given, source Source, place string) {
	given, err := r.run.Vet(given, place)
	if err != nil {
		r.problems = append(r.problems, err)
	}
	for _, g := range given {
		r.options.Origins[g.Name] = Origin{Source: source, Place: place, Text: g.Text}
		if err := r.byName[g.Name].read(g.Text); err != nil {
			r.problems = append(r.problems, r.options.Errorf(g.Name, "%w", err))
		}
	}
}
