package journal

import (
	"cmp"
	"slices"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// This file says which time of an allocation is billed. Its functions are pure.

// waits says which signals our driver keeps a member's commands back for, after Nomad has reported them as started.
type waits struct {
	// release and proof name tasks.
	release, proof []string
	// unreleased says that the controller hadn't begun to send the release when it last saw the member.
	unreleased bool
}

func waitsOf(g *life.Gang, alloc *nomad.Alloc, group *jobspec.Group) (w waits) {
	if group == nil {
		return w
	}
	for _, task := range group.Source.Tasks {
		if g.TaskAwaitsRelease(alloc, group, task) {
			w.release = append(w.release, task.Name)
		}
		if task.Driver == names.Driver && g.Nodes[alloc.NodeID].WantsUserProof() {
			w.proof = append(w.proof, task.Name)
		}
	}
	// Under an earlier jobspec, such as one with a single member, the command may not have waited.
	w.unreleased = g.AwaitsRelease(alloc) && g.Spec().Fingerprint == g.Record.Fingerprint
	return w
}

// billedSpan is a member's Booked, Released and Provisional.
type billedSpan struct {
	from, until time.Time
	provisional bool
}

// billedTime returns from when until when an allocation is billed: from when the first command of the job's own tasks
// could run to the end of the last, by their node's clock. Where a task's end was never reported, as on a lost
// node, it is when Nomad gave the allocation up. Both are zero while no task has started, and equal if no command ever ran.
func billedTime(alloc *nomad.Alloc, as role, now time.Time) billedSpan {
	var span billedSpan
	givenUp := cmp.Or(alloc.Modified, now)
	for _, name := range life.OwnTasks(alloc) {
		task := alloc.Tasks[name]
		if task.Started.IsZero() {
			continue
		}
		if start, shown := commandStart(alloc, name, as.waits); span.from.IsZero() || start.Before(span.from) {
			span.from, span.provisional = start.UTC(), !shown || as.group == nil
		}
		span.until = latest(span.until, cmp.Or(task.Finished, givenUp))
	}
	switch {
	case alloc.Live() && !alloc.Lost():
		span.until = time.Time{}
	case span.from.IsZero():
		span = billedSpan{givenUp.UTC(), givenUp.UTC(), true}
	default:
		span.until = latest(span.from, span.until).UTC()
	}
	return span
}

// commandStart returns when a started task's command could run. If the events don't show that, it returns the task's start.
func commandStart(alloc *nomad.Alloc, name string, w waits) (start time.Time, shown bool) {
	task := alloc.Tasks[name]
	var proved, released time.Time
	awaitsProof := slices.Contains(w.proof, name)
	if awaitsProof {
		proved = task.Proved
	}
	if !slices.Contains(w.release, name) {
		// One that got a release all the same may have waited under an earlier jobspec.
		return cmp.Or(proved, task.Started), (!awaitsProof || !proved.IsZero()) && task.Released.IsZero()
	}
	// A release to any task frees them all.
	for _, other := range alloc.Tasks {
		if !other.Released.IsZero() && (released.IsZero() || other.Released.Before(released)) {
			released = other.Released
		}
	}
	switch {
	case !released.IsZero():
		return latest(released, proved), true
	case w.unreleased && !task.Finished.IsZero():
		return task.Finished, true
	}
	return task.Started, false
}
