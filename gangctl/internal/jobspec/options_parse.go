package jobspec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/suggest"
)

const (
	optionPrefix         = "gang_"
	defaultBatchRestarts = 3
)

// AllOptions returns the declarations of all options.
func AllOptions() []Option { return declareOptions(&Options{}, &Group{}, &taskOptions{}) }

// Syntax returns the form of the option's value.
func (o Option) Syntax() Syntax { return cmp.Or(o.job, o.group, o.task).Syntax }

// OptionsOf returns the options of a job, held or not. It does not report what is wrong with them.
func OptionsOf(job *api.Job) Options { return parseJobOptions(job, new(problems)) }

// GroupOf returns what a group of a job asks for, held or not. It does not report what is wrong with it.
func GroupOf(group *api.TaskGroup) Group { return parseGroup(group, new(problems)) }

// level is a kind of block that can have options in its meta.
type level struct {
	name    string
	valueOf func(Option) *optionValue
}

var (
	jobLevel   = level{"the job", func(o Option) *optionValue { return o.job }}
	groupLevel = level{"a group", func(o Option) *optionValue { return o.group }}
	taskLevel  = level{"a task", func(o Option) *optionValue { return o.task }}
)

func parseJobOptions(job *api.Job, found *problems) Options {
	o := Options{MaxRestarts: Unlimited}
	if valueOr(job.Type, "") == api.JobTypeBatch {
		o.MaxRestarts = defaultBatchRestarts
	}
	if slices.ContainsFunc(job.TaskGroups, func(group *api.TaskGroup) bool { return neverRetries(job, group) }) {
		o.MaxRestarts = 0
	}
	if keys := optionKeysIn(job.Meta); len(keys) > 0 {
		jobLevel.parse(declareOptions(&o, &Group{}, &taskOptions{}), job.Meta, keys, "the job", found)
	}
	if o.Success == "all" {
		o.Success = ""
	}
	if o.Throughput != nil && o.JobType != "" {
		found.add("the job has both gang_throughput and gang_job_type: keep one")
	}
	if o.MaxParallel > 0 && !o.Independent {
		found.add(`gang_max_parallel needs gang_mode = "independent": a gang runs all its members at once`)
	}
	if o.Walltime > 0 && o.WarnBefore >= o.Walltime {
		found.add("gang_warn comes %s before the end of a walltime of %s: make it shorter", o.WarnBefore, o.Walltime)
	}
	return o
}

func parseGroupOptions(g *Group, found *problems) {
	if keys := optionKeysIn(g.Source.Meta); len(keys) > 0 {
		groupLevel.parse(declareOptions(&Options{}, g, &taskOptions{}), g.Source.Meta, keys, fmt.Sprintf("group %q", g.Name), found)
	}
	if g.Min > g.Count {
		found.add("gang_min of group %q is %d, above its count of %d: lower it, or raise the count", g.Name, g.Min, g.Count)
	}
}

func parseTaskOptions(task *api.Task, where string, found *problems) taskOptions {
	var t taskOptions
	if keys := optionKeysIn(task.Meta); len(keys) > 0 {
		taskLevel.parse(declareOptions(&Options{}, &Group{}, &t), task.Meta, keys, where, found)
	}
	return t
}

// parse reads some keys of a block's meta. where names the block in messages.
func (l level) parse(options []Option, meta map[string]string, keys []string, where string, found *problems) {
	for _, key := range keys {
		i := slices.IndexFunc(options, func(o Option) bool { return o.Key == key })
		switch {
		case i < 0:
			found.add("%s has the unknown key %.80q: did you mean %s?", where, key, nearestKey(options, key))
		case l.valueOf(options[i]) == nil:
			found.add("%s has %s, which belongs in the meta of %s: move it there", where, key, widestLevel(options[i]).name)
		default:
			if err := l.valueOf(options[i]).read(strings.TrimSpace(meta[key])); err != nil {
				found.add("%s of %s is %.80q: %v", key, where, meta[key], err)
			}
		}
	}
}

func widestLevel(o Option) level {
	switch {
	case o.job != nil:
		return jobLevel
	case o.group != nil:
		return groupLevel
	}
	return taskLevel
}

func nearestKey(options []Option, unknown string) string {
	var keys []string
	for _, o := range options {
		keys = append(keys, o.Key)
	}
	return suggest.Nearest(unknown, keys)
}

// optionKeysIn returns the keys of a meta block that start as an option's does, sorted.
func optionKeysIn(meta map[string]string) []string {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(meta)), func(key string) bool { return !strings.HasPrefix(key, optionPrefix) })
	slices.Sort(keys)
	return keys
}

// optionKeys returns such keys from anywhere in a job, sorted. It leaves out the one with which a job opts out of the hold.
func optionKeys(job *api.Job) []string {
	keys := optionKeysIn(job.Meta)
	if optsOut(job) {
		keys = slices.DeleteFunc(keys, func(key string) bool { return key == holdKey })
	}
	for _, group := range job.TaskGroups {
		keys = append(keys, optionKeysIn(group.Meta)...)
		for _, task := range group.Tasks {
			keys = append(keys, optionKeysIn(task.Meta)...)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
