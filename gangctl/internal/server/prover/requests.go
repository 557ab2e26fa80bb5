package prover

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/control/record"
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
	// member says that the job's record names the allocation. Any other may come of scaling, or of an old version
	// that was brought back. Or it was a member until it was stopped, so its poststop tasks get a proof: the driver
	// skips those if nothing has run before them.
	member bool
	key    userproof.Key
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
		if !j.Managed || len(j.Allocs) == 0 {
			continue
		}
		members := memberIDs(j.Record)
		for _, alloc := range j.Allocs {
			member := members[gate.ShortID(alloc.ID)]
			if !member && !alloc.Leaving || !s.Nodes[alloc.NodeID].WantsUserProof() {
				continue
			}
			if starts := unproven(j, alloc, s.Now); len(starts) > 0 {
				found = append(found, request{alloc: alloc, member: member, key: settings.Key, starts: starts})
			}
		}
	}
	slices.SortFunc(found, func(a, b request) int {
		return cmp.Or(cmp.Compare(b.starts[len(b.starts)-1].at, a.starts[len(a.starts)-1].at), cmp.Compare(a.alloc.ID, b.alloc.ID))
	})
	return found
}

// memberIDs returns the short IDs of the members in a record, which may be nil.
func memberIDs(r *record.Record) map[string]bool {
	if r == nil {
		return nil
	}
	members := map[string]bool{}
	for _, group := range r.Current.Groups {
		for _, member := range group.Members {
			members[member.Alloc] = true
		}
	}
	return members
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
