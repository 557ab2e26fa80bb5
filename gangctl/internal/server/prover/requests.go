package prover

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
	"caravan/internal/names"
	"caravan/internal/userproof"
)

// trustEventAfter is how long after its start a task whose events show a proof is taken to have got it. Nomad
// notes a signal before it delivers it, so the event alone says too little.
const trustEventAfter = 10 * time.Minute

// request is the running tasks of one allocation that may be waiting for a proof.
type request struct {
	alloc *nomad.Alloc
	// token is that of the job's current attempt.
	token string
	key   userproof.Key
	// starts is in Nomad's order, so that a sidecar runs before the tasks that need it.
	starts []start
}

// start is one start of a task, at a time in Unix nanoseconds.
type start struct {
	task string
	at   int64
}

// requests returns those of a state, with the latest starts first: after a failover the others have long run.
func requests(s *state.State) []request {
	settings := &s.Config.UnixUsers
	if !settings.Enabled {
		return nil
	}
	var found []request
	for _, j := range s.Jobs {
		attempt := j.AttemptAllocs()
		if len(attempt) == 0 {
			continue
		}
		members := map[string]bool{}
		for _, group := range j.Record.Current.Groups {
			for _, member := range group.Members {
				members[member.Alloc] = true
			}
		}
		for _, alloc := range attempt {
			// An allocation that comes of scaling is no member. One that was dropped may still have a poststop task.
			if !members[gate.ShortID(alloc.ID)] && !alloc.Leaving || !wantsProof(s.Nodes[alloc.NodeID]) {
				continue
			}
			if starts := unproven(j, alloc, s.Now); len(starts) > 0 {
				found = append(found, request{alloc: alloc, token: j.Record.Current.Token, key: settings.Key, starts: starts})
			}
		}
	}
	slices.SortFunc(found, func(a, b request) int {
		return cmp.Or(cmp.Compare(b.starts[len(b.starts)-1].at, a.starts[len(a.starts)-1].at), cmp.Compare(a.alloc.ID, b.alloc.ID))
	})
	return found
}

func wantsProof(node *nomad.Node) bool {
	return node != nil && cmp.Or(node.Attributes[names.NodeAttrUserProofKeys], names.NoUserProofKeys) != names.NoUserProofKeys
}

func unproven(j *state.Job, alloc *nomad.Alloc, now time.Time) []start {
	job := cmp.Or(j.Admitted, j.Job)
	if !alloc.Live() || job == nil {
		return nil
	}
	var starts []start
	for name, task := range alloc.Tasks {
		if name == names.GateTask || task.Started.IsZero() || task.Ended || !job.UsesOurDriver(alloc.Group, name) {
			continue
		}
		isProof := func(signal string) bool { return strings.HasPrefix(signal, userproof.SignalFor(task.Started)) }
		if now.Sub(task.Started) < trustEventAfter || !slices.ContainsFunc(task.Signals, isProof) {
			starts = append(starts, start{name, task.Started.UnixNano()})
		}
	}
	if len(starts) == 0 || j.Admitted != nil && !j.Admitted.IsSealed() {
		return nil
	}
	slices.SortFunc(starts, func(a, b start) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.task, b.task)) })
	return starts
}
