package jobspec_test

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// blockTable has the fields that docs/jobspec-blocks.md names, by block. "all" stands for every
// field of a block, and for the blocks within it.
type blockTable map[string][]string

func readBlockTable(t *testing.T) blockTable {
	page, err := os.ReadFile("../../../docs/jobspec-blocks.md")
	require.NoError(t, err)
	table, word := blockTable{}, regexp.MustCompile(`[a-z_]+`)
	for line := range strings.Lines(string(page)) {
		if !strings.HasPrefix(line, "| `") {
			continue
		}
		cells := strings.Split(line, "|")
		require.Contains(t, []string{"Kept", "Differs", "Refused"}, strings.TrimSpace(cells[3]), line)
		for _, block := range word.FindAllString(cells[1], -1) {
			table[block] = append(table[block], word.FindAllString(cells[2], -1)...)
		}
	}
	return table
}

// fieldsOf returns the type of each field of a block, by its name in HCL.
func fieldsOf(block reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range block.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("hcl"), ","); name != "" {
			inner := field.Type
			for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, inner.Kind()) {
				inner = inner.Elem()
			}
			fields[name] = inner
		}
	}
	return fields
}

// faults returns the fields of a block and of those within it that the table lacks, and those that
// only the table has. A block that has no rows of its own may be named as a field.
func (table blockTable) faults(name string, block reflect.Type) []string {
	if slices.Contains(table[name], "all") {
		return nil
	}
	var faults []string
	fields := fieldsOf(block)
	for field, inner := range fields {
		if inner.Kind() == reflect.Struct && table[field] != nil {
			faults = append(faults, table.faults(field, inner)...)
		} else if !slices.Contains(table[name], field) {
			faults = append(faults, "lacks "+name+"."+field)
		}
	}
	for _, field := range table[name] {
		if fields[field] == nil {
			faults = append(faults, "invents "+name+"."+field)
		}
	}
	return faults
}

func TestTheTableOfBlocksHasEveryFieldOfAJobspec(t *testing.T) {
	table, job := readBlockTable(t), reflect.TypeFor[api.Job]()
	assert.Empty(t, table.faults("job", job), "decide what Caravan does with a new field, and give it a row in docs/jobspec-blocks.md")

	table["task"] = slices.DeleteFunc(table["task"], func(field string) bool { return field == "leader" })
	table["group"] = append(table["group"], "colour")
	delete(table, "disconnect")
	assert.ElementsMatch(t, []string{"lacks task.leader", "invents group.colour", "lacks group.disconnect"}, table.faults("job", job))
}
