package life

import (
	"slices"

	"caravan/gangctl/internal/jobspec"
)

// updateInPlace gives a running gang a changed jobspec that needs no restart. It returns nil for any
// other job. The record follows the job, so a crash between the two writes loses nothing.
func (g *Gang) updateInPlace(members []Member) *Action {
	submitted, admitted := g.Job.Spec, g.Admitted
	if submitted.Fingerprint == g.Record.Fingerprint || g.Problem() != nil || admitted == nil || g.Job.Scaled || g.bringsOthersCode(g.Job) {
		return nil
	}
	held := g.Job.Form == jobspec.Held
	if !g.IsCurrentAdmission(g.Job) && (!held || !admitted.Spec.CanUpdateInPlaceTo(submitted)) {
		return nil
	}
	if action := g.dropAddedMembers(members); action != nil {
		return action
	}
	// Nomad would replace a member that has gone, and the gang is about to restart for that anyway.
	if held && slices.ContainsFunc(members, func(m Member) bool { return !m.Succeeded && (m.Alloc == nil || m.Alloc.Leaving || !m.Alloc.Live()) }) {
		return g.stopIfBroken(members)
	}
	// A new version would make Nomad place finished members again, so then the job stays held.
	if held && !slices.ContainsFunc(members, func(m Member) bool { return m.Succeeded }) {
		return &Action{Register: &JobVersion{Rewrite: UpdateInPlace, From: admitted, To: submitted}}
	}
	r := g.EditRecord()
	g.adoptJobspec(r)
	return &Action{Save: r}
}
