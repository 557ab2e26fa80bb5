package jobspec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"caravan/internal/gate"
)

// An array is an independent batch job. Each member has an index, which is its rank unless gang_array says otherwise.

// The keys of the options about arrays.
const (
	ArrayKey        = "gang_array"
	ReuseMembersKey = "gang_reuse_members"
	arraySizeKey    = "gang_array_size"
	arrayOffsetKey  = "gang_array_offset"
)

// MaxIndex is the highest index that a member of an array may have.
const MaxIndex = 999_999_999

// ParseIndexes reads a list such as "4,17,30-39,100-199:10", and returns its indexes in ascending order.
func ParseIndexes(text string) ([]int, error) {
	var indexes []int
	for item := range strings.SplitSeq(text, ",") {
		first, last, step, err := parseIndexRange(strings.TrimSpace(item))
		if err != nil {
			return nil, err
		}
		if len(indexes)+(last-first)/step+1 > MaxIndependent {
			return nil, fmt.Errorf("give at most %d indexes", MaxIndependent)
		}
		for index := first; index <= last; index += step {
			indexes = append(indexes, index)
		}
	}
	slices.Sort(indexes)
	for i := 1; i < len(indexes); i++ {
		if indexes[i] == indexes[i-1] {
			return nil, fmt.Errorf("the index %d is there twice: give each once", indexes[i])
		}
	}
	return indexes, nil
}

func parseIndexRange(item string) (first, last, step int, err error) {
	span, stepText, hasStep := strings.Cut(item, ":")
	firstText, lastText, isRange := strings.Cut(span, "-")
	if !isRange {
		lastText = firstText
	}
	if !hasStep {
		stepText = "1"
	}
	first, errFirst := parseIndex(firstText)
	last, errLast := parseIndex(lastText)
	step, errStep := parseIndex(stepText)
	switch {
	case errors.Join(errFirst, errLast, errStep) != nil, hasStep && !isRange:
		err = fmt.Errorf("%.40q is neither an index from 0 to %d nor a range of them: write a list such as 4,17,30-39,100-199:10", item, MaxIndex)
	case last < first:
		err = fmt.Errorf("the range %s runs backwards: put the lower index first", item)
	case step == 0:
		err = fmt.Errorf("the range %s has a step of 0: give one of 1 or more", item)
	}
	return first, last, step, err
}

func parseIndex(text string) (int, error) {
	index, err := strconv.ParseUint(text, 10, 32)
	if err == nil && index > MaxIndex {
		err = strconv.ErrRange
	}
	return int(index), err
}

// FormatIndexes is the inverse of ParseIndexes. The indexes must be in ascending order.
func FormatIndexes(indexes []int) string { return FormatRanges(indexes, 3) }

// FormatRanges writes ascending indexes as 1,3-5. A range has at least shortest of them, which must be 2 or more.
func FormatRanges(indexes []int, shortest int) string {
	var items []string
	for len(indexes) > 0 {
		run := 1
		for run < len(indexes) && indexes[run] == indexes[0]+run {
			run++
		}
		if run < shortest {
			items, indexes = append(items, strconv.Itoa(indexes[0])), indexes[1:]
			continue
		}
		items, indexes = append(items, fmt.Sprintf("%d-%d", indexes[0], indexes[run-1])), indexes[run:]
	}
	return strings.Join(items, ",")
}

// IsArray reports whether the job is an independent batch job.
func (s *Spec) IsArray() bool { return s.Kind == Independent && !s.Service() }

// ArrayIndex returns the index of the independent member with a rank.
func (s *Spec) ArrayIndex(rank int) int {
	if rank < len(s.Options.Indexes) {
		return s.Options.Indexes[rank]
	}
	return rank
}

// MemberIndex returns the index that a derived job was given as an independent member.
func (s *Spec) MemberIndex() (index int, found bool) {
	if !s.Derived() || len(s.Groups) != 1 || len(s.Groups[0].Source.Tasks) == 0 {
		return 0, false
	}
	index, err := strconv.Atoi(s.Groups[0].Source.Tasks[0].Env[gate.EnvIndex])
	return index, err == nil
}

// position is what an independent member is told of its place: GANG_INDEX, GANG_COUNT and NOMAD_ALLOC_INDEX.
type position struct{ index, size, allocIndex int }

func (s *Spec) positionOf(derived DerivedID, rank int) position {
	p := position{index: s.ArrayIndex(rank), size: cmp.Or(s.Options.ArraySize, s.Size()), allocIndex: derived.Number}
	if group := s.GroupIndex(derived.Group); s.Options.Indexes != nil && group >= 0 {
		p.allocIndex = p.index - s.Groups[group].ArrayOffset
	}
	return p
}

// checkArray adds the problems of a job's options about arrays.
func (s *Spec) checkArray(found *problems) {
	o := &s.Options
	switch {
	case o.Indexes == nil:
		// A list that can't be read has been reported.
		if _, given := s.Source.Meta[ArrayKey]; !given && (o.ArraySize > 0 || slices.ContainsFunc(s.Groups, func(g Group) bool { return g.ArrayOffset > 0 })) {
			found.add("%s and %s need %s: add it, or remove them", arraySizeKey, arrayOffsetKey, ArrayKey)
		}
	case !o.Independent || s.Service():
		found.add(`%s needs a batch job with gang_mode = "independent"`, ArrayKey)
	case len(o.Indexes) != s.Size():
		found.add("%s has %d indexes, and the job's count is %d: make them equal", ArrayKey, len(o.Indexes), s.Size())
	default:
		for i, group := range s.Groups {
			if group.Count > 0 && s.ArrayIndex(s.firstRank(i)) < group.ArrayOffset {
				found.add("%s of group %q is above its first index, %d: lower it", arrayOffsetKey, group.Name, s.ArrayIndex(s.firstRank(i)))
			}
		}
	}
}

// Narrow returns the JSON of a valid array with only the members that have some indexes. Each is told the same
// index and count as in the whole array.
func (s *Spec) Narrow(indexes []int) ([]byte, error) {
	switch {
	case s.Problem != nil:
		return nil, fmt.Errorf("the job is invalid: %w", s.Problem)
	case !s.IsArray():
		return nil, errors.New("the job is no array")
	case len(indexes) == 0:
		return nil, errors.New("an array needs at least one member")
	}
	indexes = slices.Compact(slices.Sorted(slices.Values(indexes)))
	counts, rest, rank := make([]int, len(s.Groups)), indexes, 0
	for i, group := range s.Groups {
		for range group.Count {
			if len(rest) > 0 && rest[0] == s.ArrayIndex(rank) {
				counts[i]++
				rest = rest[1:]
			}
			rank++
		}
	}
	if len(rest) > 0 {
		return nil, fmt.Errorf("the array has no member with the index %d", rest[0])
	}
	return nextVersion(s.Raw, func(job object) error {
		root := editor{target: job, log: new([]undoStep)}
		root.child("Meta").set(ArrayKey, FormatIndexes(indexes))
		root.child("Meta").set(arraySizeKey, strconv.Itoa(cmp.Or(s.Options.ArraySize, s.Size())))
		for i, group := range s.Groups {
			e := root.at("TaskGroups", group.Name)
			e.set("Count", counts[i])
			widenScaling(e.target)
			if offset := s.firstRank(i); s.Options.Indexes == nil && offset > 0 {
				e.child("Meta").set(arrayOffsetKey, strconv.Itoa(offset))
			}
		}
		return nil
	})
}
