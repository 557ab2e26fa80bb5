package jobspec

import (
	"fmt"
	"slices"
	"strconv"
)

// undoStep says how to take back one change to a job. It either puts a field back, or removes items from a
// list.
type undoStep struct {
	// Path leads from the job to the object with the field. A step into a list is the Name of an
	// item, or its index where items have none.
	Path  []string `json:"p"`
	Field string   `json:"f"`
	// Had says that the field was there, with the value Old.
	Had bool `json:"h,omitempty"`
	Old any  `json:"o,omitempty"`
	// Added items went into the list at the index At.
	Added int `json:"n,omitempty"`
	At    int `json:"a,omitempty"`
}

// editor changes one object of a job, and logs how to take each change back.
type editor struct {
	target object
	path   []string
	log    *[]undoStep
}

func (e editor) set(field string, value any) {
	old, had := e.target[field]
	*e.log = append(*e.log, undoStep{Path: e.path, Field: field, Had: had, Old: old})
	e.target[field] = value
}

// clear sets a field to null, if it holds anything.
func (e editor) clear(field string) {
	if e.target[field] != nil {
		e.set(field, nil)
	}
}

func (e editor) insert(field string, at int, items ...any) {
	old := list(e.target[field])
	if old == nil {
		e.set(field, items)
		return
	}
	*e.log = append(*e.log, undoStep{Path: e.path, Field: field, Added: len(items), At: at})
	e.target[field] = slices.Insert(slices.Clone(old), at, items...)
}

func (e editor) append(field string, items ...any) {
	e.insert(field, len(list(e.target[field])), items...)
}

// child returns an editor for the object in a field, which it makes if need be.
func (e editor) child(field string) editor {
	if _, ok := e.target[field].(object); !ok {
		e.set(field, object{})
	}
	return e.at(field)
}

// at returns an editor for an object that exists.
func (e editor) at(steps ...string) editor {
	return editor{target: objectAt(e.target, steps), path: slices.Concat(e.path, steps), log: e.log}
}

// objectAt returns the object that a path leads to, or nil. The steps are as in undoStep.Path.
func objectAt(from any, path []string) object {
	for _, step := range path {
		if o, ok := from.(object); ok {
			from = o[step]
		} else if item := objectNamed(from, step); item != nil {
			from = item
		} else if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list(from)) {
			from = list(from)[i]
		} else {
			return nil
		}
	}
	found, _ := from.(object)
	return found
}

// undo takes edits back, the last first.
func undo(job object, edits []undoStep) error {
	for _, e := range slices.Backward(edits) {
		target := objectAt(job, e.Path)
		items := list(target[e.Field])
		switch {
		case target == nil, e.Added < 0, e.At < 0, e.At > len(items), e.Added > len(items)-e.At:
			return fmt.Errorf("the admitted job was edited at %v", append(slices.Clip(e.Path), e.Field))
		case e.Added > 0:
			target[e.Field] = slices.Delete(items, e.At, e.At+e.Added)
		case e.Had:
			target[e.Field] = e.Old
		default:
			delete(target, e.Field)
		}
	}
	return nil
}
