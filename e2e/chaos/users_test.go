//go:build chaos

package chaos_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"

	"caravan/e2e/chaos/audit"
)

// userFaults are what users do to running jobs, their own and those of others.
func userFaults() []fault {
	return []fault{
		{"resubmit a running job", on(user), strike.resubmit},
		{"change a running job", on(user), func(s strike) { s.replace(func(string) {}) }},
		{"stop and resubmit a job", on(user), func(s strike) { s.replace(func(id string) { s.stop(s.t, id, false) }) }},
		{"purge and resubmit a job", on(user), func(s strike) { s.replace(func(id string) { s.stop(s.t, id, true) }) }},
		{"update the services", on(services), strike.updateServices},
		{"preempt a gang that checkpoints", on(contest), strike.preemptWhole},
		{"shrink a gang and let it grow", on(contest), strike.shrinkAndGrow},
		{"preempt a half-finished elastic gang", on(contest), strike.preemptHalfFinished},
	}
}

// ownGang is a job of this strike's own.
func (s strike) ownGang(role string, seconds int, members group) spec {
	return newGang(fmt.Sprint(role, "-of-fault-", s.number), seconds, members)
}

// smallGang starts soon, and runs long enough to be interrupted.
func (s strike) smallGang() spec { return s.ownGang("small", 5, group{count: 2, milli: 100}) }

func (s strike) resubmit() {
	gang := s.smallGang()
	s.submit(s.t, gang)
	s.awaitStart(s.t, gang)
	s.submit(s.t, gang)
}

// replace starts a gang or an array, interrupts it, and submits it with a change.
func (s strike) replace(interrupt func(id string)) {
	gang := s.smallGang()
	gang.independent, gang.stopsWithZero = s.random.IntN(3) == 0, true
	s.submit(s.t, gang)
	s.awaitStart(s.t, gang)
	interrupt(gang.id)
	gang.revision++
	s.submit(s.t, gang)
}

// updateServices makes a change that restarts the members, and then one that Nomad applies in place.
func (s strike) updateServices() {
	for _, service := range s.services {
		service.revision++
		s.submit(s.t, *service)
	}
	for _, service := range s.services {
		s.awaitWorking(s.t, *service, service.members())
		service.priority++
		s.submit(s.t, *service)
	}
}

// startVictim submits a gang that fills two GPUs of the strike's node.
// Its ranks from waitFrom on work until release is called.
func (s strike) startVictim(members group, waitFrom int, grows bool) (victim spec, release func()) {
	victim = s.ownGang("victim", 1, members)
	victim.node, victim.grows, victim.stopsWithZero = s.node.Name, grows, true
	victim.checkpoints = members.min == 0 || s.random.IntN(2) == 0
	victim.waitFor, victim.waitFrom = filepath.Join(filepath.Dir(s.journal), victim.id), waitFrom
	s.submit(s.t, victim)
	return victim, func() {
		require.NoError(s.t, os.WriteFile(victim.waitFor, nil, 0o644))
		s.awaitEnd(s.t, victim)
	}
}

// preempt runs a job that outranks the victim, and needs room on its GPUs.
func (s strike) preempt(members group) {
	urgent := s.ownGang("urgent", 1, members)
	urgent.node, urgent.priority = s.node.Name, 90
	s.submit(s.t, urgent)
	s.awaitEnd(s.t, urgent)
}

// preemptWhole also has a job wait for the same GPUs that outranks all and can never start.
func (s strike) preemptWhole() {
	victim, release := s.startVictim(group{count: 2, milli: 1000}, 0, false)
	s.awaitWorking(s.t, victim, 2)
	hopeless := s.ownGang("hopeless", 1, group{count: 1, milli: 1000})
	hopeless.node, hopeless.priority, hopeless.missingVolume, hopeless.want = s.node.Name, 95, true, audit.Cancelled
	s.submit(s.t, hopeless)
	s.preempt(group{count: 1, milli: 1000})
	release()
	s.stop(s.t, hopeless.id, false)
}

func (s strike) shrinkAndGrow() {
	victim, release := s.startVictim(group{count: 2, milli: 1000, min: 1}, 0, true)
	s.awaitWorking(s.t, victim, 2)
	s.preempt(group{count: 1, milli: 1000})
	s.awaitWorking(s.t, victim, 2)
	release()
}

// preemptHalfFinished leaves room for the group's minimum. Were it shrunk to that, only a member
// that has finished would be left.
func (s strike) preemptHalfFinished() {
	victim, release := s.startVictim(group{count: 4, milli: 500, min: 1}, 2, false)
	s.await(s.t, "a member of "+victim.id+" to finish", func(e audit.Evidence) bool {
		return slices.ContainsFunc(e.Runs, func(run audit.Run) bool { return run.Job == victim.id && e.Allocs[run.Alloc].Succeeded })
	})
	s.preempt(group{count: 3, milli: 500})
	release()
}
