package loop_test

import "slices"

// This file picks the features that win GPUs back, and those of the operator's policy. Only the seeds from
// firstSeedWithPolicy on have them. They also have the features of users.

const firstSeedWithPolicy = 1 << 21

// policyFeatures each have a file of their own. A seed takes each with its own dice, so a new one shifts no other.
var policyFeatures = []feature{
	// Moves.
	moves, rounds,

	// Idle GPUs.
	idleGPUs,

	// Limits.
	userLimits, userFairShare, defaultWalltime,

	// Reservations and dependencies.
	advanceReservations, singletons, afterMembers,
}

func (sim *simulation) pickPolicyFeatures(seed uint64, without []string) {
	if seed < firstSeedWithPolicy {
		return
	}
	for _, f := range policyFeatures {
		if sim.faults.about("feature "+string(f)).oneIn(2) && !slices.Contains(without, string(f)) {
			sim.features[f] = true
		}
	}
	sim.faults.reachReservations = sim.features[advanceReservations]
}
