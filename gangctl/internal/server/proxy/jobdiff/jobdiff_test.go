package jobdiff_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/server/proxy/jobdiff"
)

// block returns a block of a listing, with fields written as NAME=VALUE.
func block(name string, fields ...string) *api.ObjectDiff {
	listed := &api.ObjectDiff{Type: jobdiff.Added, Name: name}
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		listed.Fields = append(listed.Fields, &api.FieldDiff{Type: jobdiff.Added, Name: name, New: value})
	}
	return listed
}

func listing(task string, blocks ...*api.ObjectDiff) *api.JobDiff {
	return &api.JobDiff{TaskGroups: []*api.TaskGroupDiff{{Name: "g", Tasks: []*api.TaskDiff{{Name: task, Objects: blocks}}}}}
}

// changes lists the blocks of the first task that have changed, each with its changed fields.
func changes(diff *api.JobDiff) (lines []string) {
	for _, changed := range diff.TaskGroups[0].Tasks[0].Objects {
		line := changed.Type + " " + changed.Name
		for _, field := range changed.Fields {
			if field.Type != jobdiff.None {
				line += fmt.Sprintf(" %s:%s>%s", field.Name, field.Old, field.New)
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func TestBlocksArePairedByWhatNamesThem(t *testing.T) {
	type blocks = []*api.ObjectDiff
	a, b := block("Template", "DestPath=a", "Text=1"), block("Template", "DestPath=b", "Text=2")
	for name, test := range map[string]struct {
		before, after blocks
		want          []string
	}{
		"another order":     {blocks{a, b}, blocks{b, a}, nil},
		"one of two edited": {blocks{a, b}, blocks{block("Template", "DestPath=b", "Text=3"), a}, []string{"Edited Template Text:2>3"}},
		"one replaced":      {blocks{a}, blocks{b}, []string{"Deleted Template DestPath:a> Text:1>", "Added Template DestPath:>b Text:>2"}},
		"one of two alike":  {blocks{a, a}, blocks{a}, []string{"Deleted Template DestPath:a> Text:1>"}},
		"a driver's Name":   {blocks{block("Config", "Name=x")}, blocks{block("Config", "Name=y")}, []string{"Edited Config Name:x>y"}},
		"a set of texts":    {blocks{block("Tags", "Tags=a", "Tags=b")}, blocks{block("Tags", "Tags=b", "Tags=c")}, []string{"Edited Tags Tags:a> Tags:>c"}},
		"an empty block":    {nil, blocks{block("Vault")}, []string{"Added Vault"}},
	} {
		diff := jobdiff.Between("j", listing("t", test.before...), listing("t", test.after...))
		assert.Equal(t, test.want, changes(diff), name)
		assert.Equal(t, test.want == nil, diff.Type == jobdiff.None, name)
	}
}

func TestARenamedTaskIsDeletedAndAdded(t *testing.T) {
	group := jobdiff.Between("j", listing("old"), listing("new")).TaskGroups[0]
	assert.Equal(t, jobdiff.Edited, group.Type)
	assert.Equal(t, []*api.TaskDiff{{Type: jobdiff.Added, Name: "new"}, {Type: jobdiff.Deleted, Name: "old"}}, group.Tasks)
}
