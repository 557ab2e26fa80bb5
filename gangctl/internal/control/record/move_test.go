package record

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARecordIsKeptFromOlderControllersOnlyWhileAMoveMatters(t *testing.T) {
	for name, c := range map[string]struct {
		record  Record
		version int
	}{
		"on its way":          {Record{Phase: Queued, Move: &Move{}}, 4},
		"at the turn's end":   {Record{Phase: Stopping, Current: Attempt{Cause: TurnEnded}}, 4},
		"with moved replicas": {Record{Phase: Split, DerivedJobs: &DerivedJobs{Moved: []MovedReplica{{}}}}, 4},
		"after its move":      {Record{Phase: Running, Moves: 1}, 1},
	} {
		assert.Equal(t, c.version, c.record.oldestVersion(), name)
	}
}
