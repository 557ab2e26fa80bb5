package view

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// ID is a job as a user names it: 12, 12_3, 12_[1-3,7] or 12.batch.
type ID struct {
	// Text is as it was given.
	Text   string
	Number int64
	// Indexes is nil for a whole job or array, and otherwise in ascending order.
	Indexes []int
	// Step is "" for the whole job.
	Step string
}

var idForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{1,18})(?:_(?:\*|(\d+)|\[([^\]%]+)(?:%\d+)?\]))?(?:\.(\d{1,9}|batch|extern))?$`)
})

// ParseIDs reads a list of IDs. If one isn't an ID, it returns that as bad.
func ParseIDs(list string) (ids []ID, bad string) {
	for _, text := range splitOutsideBrackets(list) {
		match := idForm().FindStringSubmatch(text)
		if match == nil {
			return nil, text
		}
		id := ID{Text: text, Step: match[4]}
		id.Number, _ = strconv.ParseInt(match[1], 10, 64) // The pattern allows only digits.
		if indexes := match[2] + match[3]; indexes != "" {
			var err error
			if id.Indexes, err = jobspec.ParseIndexes(indexes); err != nil {
				return nil, text
			}
		}
		ids = append(ids, id)
	}
	return ids, ""
}

func splitOutsideBrackets(list string) []string {
	inside := false
	return strings.FieldsFunc(list, func(r rune) bool {
		inside = r == '[' || inside && r != ']'
		return !inside && (r == ',' || r == ' ' || r == '\n')
	})
}

// Numbers returns the numbers of some IDs, each once.
func Numbers(ids []ID) []int64 {
	numbers := make([]int64, len(ids))
	for i, id := range ids {
		numbers[i] = id.Number
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// Select returns the jobs that some IDs name. Folded tasks are cut down to those that are named.
func Select(jobs []Job, ids []ID) (selected []Job) {
	whole, tasks := map[int64]bool{}, map[int64]map[int]bool{}
	for _, id := range ids {
		whole[id.Number] = whole[id.Number] || id.Indexes == nil
		for _, index := range id.Indexes {
			if tasks[id.Number] == nil {
				tasks[id.Number] = map[int]bool{}
			}
			tasks[id.Number][index] = true
		}
	}
	for _, job := range jobs {
		array := job.ArrayNumber()
		if whole[job.Number] || whole[array] {
			selected = append(selected, job)
		} else if named := slices.DeleteFunc(job.IndexList(), func(index int) bool { return !tasks[array][index] }); len(named) > 0 {
			selected = append(selected, job.withIndexes(named))
		}
	}
	return selected
}

// Index finds the entries that one ID names, without a look at all others.
type Index map[int64][]Job

// NewIndex returns the index of some entries.
func NewIndex(jobs []Job) Index {
	index := Index{}
	for _, job := range jobs {
		if index[job.Number] = append(index[job.Number], job); job.ArrayNumber() != job.Number {
			index[job.ArrayNumber()] = append(index[job.ArrayNumber()], job)
		}
	}
	return index
}

// Select is the function Select for one ID.
func (x Index) Select(id ID) []Job { return Select(x[id.Number], []ID{id}) }

// Unfold gives each task of an array an entry of its own.
func Unfold(jobs []Job) []Job {
	unfolded := make([]Job, 0, len(jobs))
	for _, job := range jobs {
		if !job.Folded {
			unfolded = append(unfolded, job)
			continue
		}
		for _, index := range job.IndexList() {
			unfolded = append(unfolded, job.withIndexes([]int{index}))
		}
	}
	return unfolded
}

func (j Job) withIndexes(indexes []int) Job {
	if j.Folded {
		part := *j.SlurmJob
		part.Indexes, part.Folded = jobspec.FormatIndexes(indexes), len(indexes) > 1
		j.SlurmJob, j.cut = &part, true
	}
	return j
}

// IndexList returns the indexes of the tasks that the entry stands for, or nil outside an array.
func (j Job) IndexList() []int {
	if j.Indexes == "" {
		return nil
	}
	indexes, _ := jobspec.ParseIndexes(j.Indexes) // The controller has written them.
	return indexes
}

// FirstIndex returns the lowest of those, or 0.
func (j Job) FirstIndex() int {
	index, _ := strconv.Atoi(j.Indexes[:strings.IndexAny(j.Indexes+",", ",-")])
	return index
}

// CompareIDs orders jobs by their numbers, and the tasks of an array by their indexes.
func CompareIDs(a, b Job) int {
	return cmp.Or(cmp.Compare(a.ArrayNumber(), b.ArrayNumber()), strings.Compare(a.ID, b.ID), cmp.Compare(a.FirstIndex(), b.FirstIndex()))
}

// ArrayNumber returns the number of the job's array, or else its own.
func (j Job) ArrayNumber() int64 {
	if j.Indexes == "" {
		return j.Number
	}
	number, _ := strconv.ParseInt(j.ID, 10, 64) // That of an array which isn't Slurm's is 0.
	return number
}

// RawID is the job's own number.
func (j Job) RawID() string {
	if j.Number == 0 {
		return j.FullID()
	}
	return Number(j.Number)
}

// FullID is 12, 12_3 or 12_[4-9%2].
func (j Job) FullID() string {
	switch {
	case j.Folded:
		return j.ID + "_[" + j.TaskIDs() + "]"
	case j.Indexes != "":
		return j.ID + "_" + j.Indexes
	}
	return j.ID
}

// TaskIDs is 3, 4-9%2 or 0-20:2, or "" outside an array.
func (j Job) TaskIDs() string {
	if !j.Folded {
		return j.Indexes
	}
	text := FoldIndexes(j.IndexList())
	if j.Throttle > 0 && !j.cut {
		text += "%" + Number(j.Throttle)
	}
	return text
}

// FoldIndexes writes ascending indexes as Slurm does.
func FoldIndexes(indexes []int) string {
	const fewestWithStep = 7
	if last := len(indexes) - 1; len(indexes) >= fewestWithStep {
		step, even := indexes[1]-indexes[0], true
		for i, index := range indexes {
			even = even && index == indexes[0]+i*step
		}
		if even && step > 1 {
			return fmt.Sprintf("%d-%d:%d", indexes[0], indexes[last], step)
		}
	}
	return Ranges(indexes)
}

// Ranges writes ascending numbers as 1,3-4.
func Ranges(numbers []int) string { return jobspec.FormatRanges(numbers, 2) }

// Key returns that of the job in Nomad, or of the whole array.
func (j Job) Key() jobspec.Key { return jobspec.Key{Namespace: j.Namespace, ID: j.ID} }

// IsHeld reports whether the job waits to be released.
func (j Job) IsHeld() bool { return j.Reason == report.SlurmHeld && !j.State.Ended() }
