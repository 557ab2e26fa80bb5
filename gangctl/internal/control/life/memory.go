package life

import (
	"maps"
	"slices"
	"time"

	"caravan/gangctl/internal/jobspec"
)

// Memory is what the controller remembers of an attempt without storing it. The caller keeps it up to
// date, and starts a new one whenever the record's token changes. A new controller starts without it,
// which at worst repeats an action or rolls a start back.
type Memory struct {
	// SpareSecret is a random text. It becomes the roster's secret if an attempt needs a new one.
	SpareSecret string
	// Admitted is the attempt's latest admitted job. The user may since have replaced it.
	Admitted *jobspec.Job
	// Stages are the plans that are still to be registered. A plan is never changed.
	Stages []jobspec.Plan
	// OpenedGates holds the names of the groups whose gates were given their roster.
	OpenedGates map[string]bool
	// SeenOnClient holds the IDs of the allocations that their clients were found to have.
	SeenOnClient map[string]bool
	// StopSent holds when Nomad was last asked to stop an allocation, by its ID.
	StopSent map[string]time.Time
	// Signalled holds the signals that have arrived. After one has failed, none is due before ResendAt.
	Signalled map[Signal]bool
	ResendAt  time.Time
}

// NewMemory returns the memory of an attempt of which nothing is known. The caller draws spareSecret
// anew each time, as from crypto/rand.Text.
func NewMemory(spareSecret string) Memory {
	return Memory{
		SpareSecret: spareSecret,
		OpenedGates: map[string]bool{}, SeenOnClient: map[string]bool{}, StopSent: map[string]time.Time{}, Signalled: map[Signal]bool{},
	}
}

// Clone returns a copy that later changes to m don't affect, nor the other way round.
func (m Memory) Clone() Memory {
	m.Stages = slices.Clone(m.Stages)
	m.OpenedGates, m.SeenOnClient = maps.Clone(m.OpenedGates), maps.Clone(m.SeenOnClient)
	m.StopSent, m.Signalled = maps.Clone(m.StopSent), maps.Clone(m.Signalled)
	return m
}
