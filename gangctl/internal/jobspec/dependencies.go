package jobspec

import (
	"cmp"
	"slices"
)

// SingletonKey is the one dependency whose key doesn't begin with "gang_after_".
const SingletonKey = "gang_singleton"

// SingletonName is the name by which a singleton knows its namesakes. All launches of one job have the same.
func (s *Spec) SingletonName() string {
	return cmp.Or(valueOr(s.Source.ParentID, ""), valueOr(s.Source.Name, ""), valueOr(s.Source.ID, ""))
}

// RankOfIndex is the inverse of ArrayIndex.
func (s *Spec) RankOfIndex(index int) (rank int, found bool) {
	if s.Options.Indexes == nil {
		return index, index < s.Size()
	}
	return slices.BinarySearch(s.Options.Indexes, index)
}

// succeededKey has Options.SucceededBefore.
const succeededKey = "gang_array_succeeded"

// SucceededBefore reports whether a rerun of an array leaves out an index because it has succeeded.
func (s *Spec) SucceededBefore(index int) bool {
	_, found := slices.BinarySearch(s.Options.SucceededBefore, index)
	return found
}

// checkAfterMembers adds the problems of gang_after_member.
func (s *Spec) checkAfterMembers(found *problems) {
	after := s.Options.AfterMembers
	if len(after) > 0 && (!s.Options.Independent || s.Service()) {
		found.add(`gang_after_member is for the members of an array: use gang_after_success, or a batch job with gang_mode = "independent"`)
	}
	if slices.ContainsFunc(after, func(a After) bool { return a.Job == valueOr(s.Source.ID, "") }) {
		found.add("gang_after_member names the job itself, whose members would wait for ever: name another array")
	}
}
