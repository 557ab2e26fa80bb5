package jobspec_test

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
)

func manualPage(t *testing.T, name string) string {
	text, err := os.ReadFile("../../../docs/" + name)
	require.NoError(t, err)
	return string(text)
}

func TestTheManualListsExactlyTheDeclaredOptions(t *testing.T) {
	var declared, listed []string
	for _, option := range jobspec.AllOptions() {
		declared = append(declared, option.Key)
		if option.Flag != "" {
			assert.Contains(t, manualPage(t, "commands.md"), "`-"+option.Flag+"`")
		}
	}
	for _, firstCell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(manualPage(t, "jobspec.md"), -1) {
		listed = append(listed, regexp.MustCompile(`gang_\w+`).FindAllString(firstCell, -1)...)
	}
	slices.Sort(listed)
	assert.ElementsMatch(t, declared, slices.Compact(listed), "each option needs a row in a table of docs/jobspec.md")
}

func TestEachOptionHasItsOwnEffectAndEachFieldHasAnOption(t *testing.T) {
	// read returns the values of all options, with one key set in the meta of the job, the group and the task.
	read := func(meta map[string]string) (jobspec.Options, jobspec.Group) {
		job := jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t", 500)))
		job.Meta, job.TaskGroups[0].Meta, job.TaskGroups[0].Tasks[0].Meta = meta, meta, meta
		group := jobspec.GroupOf(job.TaskGroups[0])
		group.Source = nil
		return jobspec.OptionsOf(job), group
	}
	usual, usualGroup := read(nil)
	effects, isSet := [][]any{{usual, usualGroup}}, map[string]bool{}
	for _, option := range jobspec.AllOptions() {
		options, group := read(map[string]string{option.Key: jobtest.Example(option)})
		assert.NotContains(t, effects, []any{options, group}, "%s does nothing, or the same as another option", option.Key)
		effects = append(effects, []any{options, group})
		for field, value := range reflect.ValueOf(options).Fields() {
			isSet[field.Name] = isSet[field.Name] || !reflect.DeepEqual(value.Interface(), reflect.ValueOf(usual).FieldByName(field.Name).Interface())
		}
		if syntax := option.Syntax(); syntax.Default != "" {
			options, group = read(map[string]string{option.Key: syntax.Default})
			assert.Equal(t, []any{usual, usualGroup}, []any{options, group}, "the default of %s", option.Key)
		}
	}
	for field, set := range isSet {
		assert.True(t, set, "no option sets Options.%s", field)
	}
}

func TestLengthsOfTimeTakeDaysAndSlurmsForms(t *testing.T) {
	job := jobtest.Held("j", jobtest.Group("g", 1, jobtest.Task("t")))
	job.Meta = map[string]string{"gang_walltime": "1-12:00:00", "gang_warn": "SIGUSR1@1d", "gang_checkpoint": "SIGUSR2@02:30"}
	spec := jobtest.Read(t, job).Spec
	require.NoError(t, spec.Problem)
	o := spec.Options
	assert.Equal(t, []time.Duration{36 * time.Hour, 24 * time.Hour, 150 * time.Second}, []time.Duration{o.Walltime, o.WarnBefore, o.CheckpointGrace})
}
