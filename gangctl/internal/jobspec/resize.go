package jobspec

import (
	"fmt"
	"strconv"
	"strings"
)

// AddedGroupName is the name of a group that is added as the n-th of its job.
func AddedGroupName(group string, n int) string { return fmt.Sprintf("%s--%d", group, n) }

// IsAddedTo reports whether a name is an AddedGroupName of a group.
func IsAddedTo(group, name string) bool {
	number, found := strings.CutPrefix(name, group+"--")
	_, err := strconv.ParseUint(number, 10, 32)
	return found && err == nil
}

// BlockPlacement returns an admitted job's JSON in which Nomad replaces no allocation that is stopped. Unlike
// the held form, it keeps the added groups. Resize lifts the block.
func (j *Job) BlockPlacement() ([]byte, error) {
	return nextVersion(j.Raw, func(job object) error {
		mark, at, err := findMark(job)
		if err != nil {
			return err
		}
		mark.PlacementBlocked = true
		return setMark(job, at, mark)
	})
}

// Resize returns an admitted job's JSON with other counts for some of its groups; Nomad stops the
// members with the highest indexes. For each entry of grow that wants members it adds a group,
// since changing the pins of a running group would restart it.
func (j *Job) Resize(counts map[string]int, grow Plan) ([]byte, error) {
	held, err := decodeJob(j.Spec.Raw)
	if err != nil {
		return nil, err
	}
	return nextVersion(j.Raw, func(job object) error {
		mark, at, err := findMark(job)
		if err != nil {
			return err
		}
		mark.PlacementBlocked = false
		for name, count := range counts {
			marked, ok := mark.group(name)
			if group := objectNamed(job["TaskGroups"], name); ok && group != nil {
				group["Count"], marked.Count, marked.Want = count, count, count
			}
		}
		for i, pins := range grow.Groups {
			if pins.Want == 0 {
				continue
			}
			group := &j.Spec.Groups[i]
			name := AddedGroupName(group.Name, len(mark.Groups))
			added := editor{target: objectNamed(held["TaskGroups"], group.Name), log: new([]undoStep)}
			j.Spec.admitGroup(added, group, name, grow, pins)
			added.target["Name"] = name
			job["TaskGroups"] = append(list(job["TaskGroups"]), added.target)
			mark.Groups = append(mark.Groups, MarkedGroup{Name: name, SpecIndex: i, Added: true, Count: pins.Count, Want: pins.Want})
		}
		return setMark(job, at, mark)
	})
}
