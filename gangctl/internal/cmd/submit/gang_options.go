package submit

import (
	"errors"
	"flag"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/jobspec"
)

// gangOptions holds the gang_* keys that were given by their flags, as the job's meta is to have them.
// The package jobspec declares those flags.
type gangOptions map[string]string

func (g gangOptions) addFlags(flags *flag.FlagSet) {
	for _, option := range jobspec.AllOptions() {
		switch syntax := option.Syntax(); {
		case option.Flag == "":
		case len(syntax.Choices) == 2 && slices.Contains(syntax.Choices, "true") && slices.Contains(syntax.Choices, "false"):
			flags.BoolFunc(option.Flag, option.Help, g.switchFlag(option.Key, syntax.Default))
		default:
			flags.Func(option.Flag, option.Help, func(text string) (err error) {
				g[option.Key], err = metaValue(syntax, g[option.Key], text)
				return err
			})
		}
	}
}

// switchFlag reads a flag that needs no value. It leaves the key out where that means the same.
func (g gangOptions) switchFlag(key, usual string) func(string) error {
	return func(text string) error {
		on, err := strconv.ParseBool(text)
		switch {
		case err != nil && usual == "":
			return errors.New("write true or false")
		case err != nil:
			return errors.New("parse error") // The package flag says so of the command's other switches.
		case strconv.FormatBool(on) == usual:
			delete(g, key)
		default:
			g[key] = strconv.FormatBool(on)
		}
		return nil
	}
}

// metaValue returns what a flag's text makes of a key's value. Only a list adds to the earlier one. Whatever
// isn't checked here is checked when the whole jobspec is read.
func metaValue(syntax jobspec.Syntax, earlier, text string) (string, error) {
	switch syntax.Kind {
	case jobspec.Choice:
		return oneOf(syntax.Choices...)(text)
	case jobspec.Integer:
		n, err := atLeast(syntax.Least)(text)
		return strconv.Itoa(n), err
	case jobspec.Duration:
		return duration(text)
	case jobspec.Moment:
		at, err := cli.ParseComingTime(text, time.Now(), time.Now())
		return at.Format(time.RFC3339), err
	case jobspec.JobList:
		var jobs []string
		if earlier != "" {
			jobs = append(jobs, earlier)
		}
		err := parseList(&jobs)(text)
		return strings.Join(jobs, ","), err
	default:
		return parseLabel(text)
	}
}

// given returns the options of a kind that have a value, in the order of their declarations.
func (g gangOptions) given(kind jobspec.ValueKind) []jobspec.Option {
	return slices.DeleteFunc(jobspec.AllOptions(), func(o jobspec.Option) bool { return o.Syntax().Kind != kind || g[o.Key] == "" })
}

// hasAny reports whether one of some keys has a value.
func (g gangOptions) hasAny(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return g[key] != "" })
}

func (g gangOptions) framework() string { return g["gang_framework"] }

func (g gangOptions) sharesIPC() bool { return g["gang_ipc"] == "shared" }

func (g gangOptions) hasTopology() bool {
	return g.hasAny("gang_topology_required", "gang_topology_preferred")
}
