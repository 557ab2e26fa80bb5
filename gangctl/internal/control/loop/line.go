package loop

import (
	"cmp"
	"maps"
	"slices"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
)

// waitingLine has the jobs that max_waiting applies to, and those of them that it leaves no place.
type waitingLine struct{ newlyWaiting, pastLimit keySet }

// limitLine marks the waiting gangs past the config's limit, which the scheduler isn't shown. promised
// names gangs that others have been stopped for, which keep their places.
func (t *jobTable) limitLine(promised []string) {
	for key := range t.changed {
		t.line.newlyWaiting.set(key, isNewlyWaiting(t.Jobs[key]))
	}
	t.NewlyWaiting = len(t.line.newlyWaiting)
	pastLimit := keySet{}
	for _, j := range t.pastLimit() {
		pastLimit.set(j.Key, !slices.Contains(promised, j.Key.String()))
	}
	for _, keys := range []keySet{t.line.pastLimit, pastLimit} {
		for key := range keys {
			if j := t.Jobs[key]; j != nil && j.PastMaxWaiting != pastLimit[key] {
				t.edit(key).PastMaxWaiting = pastLimit[key]
			}
		}
	}
	t.line.pastLimit = pastLimit
}

// pastLimit lets the namespaces take the places in turn, so that a flood in one keeps no other out.
func (t *jobTable) pastLimit() (outside []*state.Job) {
	places := t.Config.MaxWaiting
	if t.NewlyWaiting <= places {
		return nil
	}
	byNamespace := map[string][]*state.Job{}
	for key := range t.line.newlyWaiting {
		byNamespace[key.Namespace] = append(byNamespace[key.Namespace], t.Jobs[key])
	}
	// What a short line leaves of its share goes to the longer ones.
	lines := slices.SortedFunc(maps.Values(byNamespace), func(a, b []*state.Job) int {
		return cmp.Or(len(a)-len(b), cmp.Compare(a[0].Key.Namespace, b[0].Key.Namespace))
	})
	for i, line := range lines {
		share := min(len(line), places/(len(lines)-i))
		places -= share
		slices.SortFunc(line, func(a, b *state.Job) int {
			return cmp.Or(b.Job.Priority-a.Job.Priority, cmp.Compare(a.Job.Index, b.Job.Index))
		})
		outside = append(outside, line[share:]...)
	}
	return outside
}

// isNewlyWaiting reports whether a gang waits for its first attempt. Derived jobs don't count: only a
// few of them wait at a time.
func isNewlyWaiting(j *state.Job) bool {
	if !j.HasSpec() || j.Job.Spec.Problem != nil || j.Job.Spec.Kind != jobspec.Gang || j.Admitting() {
		return false
	}
	return (j.Record == nil || j.Record.Attempt == 0 && j.Record.Current.Cause == "") && j.Admissible() && !j.IsDerived() && !j.Paused()
}
