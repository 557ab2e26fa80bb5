package act

import (
	"fmt"
	"maps"
	"time"

	"caravan/gangctl/internal/control/state"
)

// verdictLifetime is how long Nomad is believed.
const verdictLifetime = 15 * time.Second

// editVerdict returns the verdict to add an objection to. It has what is left of the gang's last one.
func (q *inquiry) editVerdict() *state.Verdict {
	if q.verdict == nil {
		q.verdict = &state.Verdict{Excluded: map[int]map[string]string{}, MostPerNode: map[int]int{}}
		if last := q.Job.Vetting.Verdict; last != nil {
			maps.Copy(q.verdict.MostPerNode, last.MostPerNode)
			for group, causes := range last.Excluded {
				q.verdict.Excluded[group] = maps.Clone(causes)
			}
		}
	}
	q.verdict.Expires = time.Now().Add(verdictLifetime)
	return q.verdict
}

// exclude keeps a group off a node.
func (q *inquiry) exclude(group int, node, cause string) {
	excluded := q.editVerdict().Excluded
	if excluded[group] == nil {
		excluded[group] = map[string]string{}
	}
	excluded[group][node] = cause
}

// suspend takes the gang out of the line until Nomad is asked again.
func (q *inquiry) suspend(group, placed int, why string) {
	q.editVerdict().Suspension = fmt.Sprintf("%d of %d members of group %q fit%s", placed, q.plan.Groups[group].Count, q.Job.Spec().Groups[group].Name, why)
}
