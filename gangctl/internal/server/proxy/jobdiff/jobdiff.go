// Package jobdiff compares two versions of a job, and gives the result in the form of Nomad's plans.
//
// Nomad compares a job only with the version that it has stored, which for a gang is the admitted one. But its plan
// of a job that it doesn't have lists every field as added, with the defaults filled in. Such a diff is called a
// listing here, and two listings are easy to compare.
package jobdiff

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// The types of a diff.
const (
	None    = "None"
	Added   = "Added"
	Deleted = "Deleted"
	Edited  = "Edited"
)

// Between returns the changes from the job in one listing to that in another. It changes neither.
func Between(id string, before, after *api.JobDiff) *api.JobDiff {
	diff := &api.JobDiff{ID: id, Fields: changedFields(before.Fields, after.Fields), Objects: objects(before.Objects, after.Objects)}
	changed := len(diff.Fields)+len(diff.Objects) > 0
	for _, p := range pairByName(before.TaskGroups, after.TaskGroups, func(g *api.TaskGroupDiff) string { return g.Name }) {
		group := groups(p)
		diff.TaskGroups, changed = append(diff.TaskGroups, group), changed || group.Type != None
	}
	diff.Type = typeOf(true, true, changed)
	return diff
}

// pair has a block before and after a change. It is nil on the side that lacks it.
type pair[T any] struct{ before, after *T }

// sides returns both blocks, with an empty one for any that is missing.
func (p pair[T]) sides() (before, after *T) { return cmp.Or(p.before, new(T)), cmp.Or(p.after, new(T)) }

func (p pair[T]) typeIf(changed bool) string { return typeOf(p.before != nil, p.after != nil, changed) }

func typeOf(before, after, changed bool) string {
	switch {
	case !before:
		return Added
	case !after:
		return Deleted
	case changed:
		return Edited
	}
	return None
}

// pairByName pairs blocks whose names are unique, in the order of their names.
func pairByName[T any](before, after []*T, name func(*T) string) []pair[T] {
	pairs := pairUp(before, after, func(a, b *T) bool { return name(a) == name(b) })
	slices.SortStableFunc(pairs, func(a, b pair[T]) int {
		return cmp.Compare(name(cmp.Or(a.before, a.after)), name(cmp.Or(b.before, b.after)))
	})
	return pairs
}

// pairUp pairs blocks by the first test, those that are left by the second, and so on. The rest have no partner.
func pairUp[T any](before, after []*T, tests ...func(a, b *T) bool) []pair[T] {
	pairs, left := make([]pair[T], len(before)), slices.Clone(after)
	for i, block := range before {
		pairs[i].before = block
	}
	for _, belong := range tests {
		for i := range pairs {
			if pairs[i].after != nil {
				continue
			}
			if at := slices.IndexFunc(left, func(b *T) bool { return belong(pairs[i].before, b) }); at >= 0 {
				pairs[i].after = left[at]
				left = slices.Delete(left, at, at+1)
			}
		}
	}
	for _, block := range left {
		pairs = append(pairs, pair[T]{after: block})
	}
	return pairs
}

func groups(p pair[api.TaskGroupDiff]) *api.TaskGroupDiff {
	before, after := p.sides()
	diff := &api.TaskGroupDiff{
		Name: cmp.Or(before.Name, after.Name), Fields: changedFields(before.Fields, after.Fields), Objects: objects(before.Objects, after.Objects),
	}
	changed := len(diff.Fields)+len(diff.Objects) > 0
	for _, p := range pairByName(before.Tasks, after.Tasks, func(t *api.TaskDiff) string { return t.Name }) {
		before, after := p.sides()
		task := &api.TaskDiff{
			Name: cmp.Or(before.Name, after.Name), Fields: changedFields(before.Fields, after.Fields), Objects: objects(before.Objects, after.Objects),
		}
		task.Type = p.typeIf(len(task.Fields)+len(task.Objects) > 0)
		diff.Tasks, changed = append(diff.Tasks, task), changed || task.Type != None
	}
	diff.Type = p.typeIf(changed)
	return diff
}

// fields compares two lists of fields, and keeps those that are the same. A name comes several times in a set of
// texts, such as a service's tags.
func fields(before, after []*api.FieldDiff) []*api.FieldDiff {
	repeated := map[string]bool{}
	for _, list := range [][]*api.FieldDiff{before, after} {
		seen := map[string]bool{}
		for _, field := range list {
			repeated[field.Name], seen[field.Name] = repeated[field.Name] || seen[field.Name], true
		}
	}
	var diffs []*api.FieldDiff
	for _, p := range pairUp(before, after,
		func(a, b *api.FieldDiff) bool { return a.Name == b.Name && a.New == b.New },
		func(a, b *api.FieldDiff) bool { return a.Name == b.Name && !repeated[a.Name] },
	) {
		was, is := p.sides()
		diff := &api.FieldDiff{Name: cmp.Or(was.Name, is.Name), Old: was.New, New: is.New, Type: None}
		if diff.Old != diff.New {
			diff.Type = typeOf(diff.Old != "", diff.New != "", true)
		}
		diffs = append(diffs, diff)
	}
	slices.SortStableFunc(diffs, func(a, b *api.FieldDiff) int { return cmp.Compare(a.Name, b.Name) })
	return diffs
}

func changedFields(before, after []*api.FieldDiff) []*api.FieldDiff {
	return slices.DeleteFunc(fields(before, after), func(field *api.FieldDiff) bool { return field.Type == None })
}

// objects returns the blocks that have changed, each with all its fields.
func objects(before, after []*api.ObjectDiff) []*api.ObjectDiff {
	var diffs []*api.ObjectDiff
	for _, p := range pairUp(before, after,
		func(a, b *api.ObjectDiff) bool { return reflect.DeepEqual(a, b) },
		func(a, b *api.ObjectDiff) bool { return a.Name == b.Name && identity(a) == identity(b) },
	) {
		was, is := p.sides()
		diff := &api.ObjectDiff{Name: cmp.Or(was.Name, is.Name), Fields: fields(was.Fields, is.Fields), Objects: objects(was.Objects, is.Objects)}
		changed := len(diff.Objects) > 0 || slices.ContainsFunc(diff.Fields, func(field *api.FieldDiff) bool { return field.Type != None })
		if diff.Type = p.typeIf(changed); diff.Type != None {
			diffs = append(diffs, diff)
		}
	}
	return diffs
}

// identity tells a block from others of its kind. It is empty for a kind of which there is only one.
func identity(block *api.ObjectDiff) (key [4]string) {
	// A driver's config has the user's own keys.
	if block.Name == "Config" {
		return key
	}
	for i, name := range []string{"Name", "Label", "DestPath", "LTarget"} {
		key[i] = Value(block, name)
	}
	return key
}

// Value returns a field of a block, as it is after the change, or as it was if it is gone.
func Value(block *api.ObjectDiff, name string) string {
	for _, field := range block.Fields {
		if field.Name == name {
			return cmp.Or(field.New, field.Old)
		}
	}
	return ""
}
