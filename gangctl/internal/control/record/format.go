package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// recordVersion is the newest version of a record's format. Versions 2 to 5 only add fields. Each is written
// only while a controller that ignored its fields would act wrongly.
const recordVersion = 5

// oldestVersion returns the oldest version of the format that holds all that a controller must know of the
// run. An older release can then take over whenever that is safe.
func (r *Record) oldestVersion() int {
	preparing := r.Phase == Running && slices.ContainsFunc(r.Current.Groups, func(g Group) bool { return g.Stage != "" })
	ranked := r.Phase == Running && slices.ContainsFunc(r.Current.Groups, func(g Group) bool { return g.Ranks != nil })
	switch {
	case r.dependsOnTasks() || r.Overrides.Begin != nil && r.Phase == Queued:
		return 5
	case r.dependsOnMoves():
		return 4
	case r.IsPaused():
		return 3
	case preparing || ranked || r.Current.Shrinking || r.Recreating:
		return 2
	}
	return 1
}

// ErrNewer is wrapped by the error about a variable that a later release has written. Its text ends that
// message.
var ErrNewer = errors.New("upgrade it")

// decode reads any of the stored formats, each of which has a version. newest is the latest version of the
// format that this release knows.
func decode(text string, newest int, target any) error {
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal([]byte(text), &head); err != nil {
		return err
	}
	if head.Version < 1 {
		return errors.New("it has no version")
	}
	if head.Version > newest {
		return fmt.Errorf("format %d is unknown to this controller; %w", head.Version, ErrNewer)
	}
	return json.Unmarshal([]byte(text), target)
}

// Decode reads a stored record, and checks that it can be used.
func Decode(text string) (*Record, error) {
	r := &Record{}
	if err := decode(text, recordVersion, r); err != nil {
		return nil, err
	}
	if !slices.Contains([]Phase{Queued, Starting, Running, Stopping, Split, Done}, r.Phase) || r.Phase == Split && r.DerivedJobs == nil {
		return nil, fmt.Errorf("the phase %.20q is unknown", r.Phase)
	}
	if slices.ContainsFunc(r.Current.Groups, func(g Group) bool { return g.SpecIndex < 0 }) {
		return nil, fmt.Errorf("job %s has a group that is from nowhere", r.Key())
	}
	if slices.ContainsFunc(r.Current.Groups, Group.hasBadRanks) {
		return nil, fmt.Errorf("job %s has a member without a possible rank", r.Key())
	}
	return r, nil
}
