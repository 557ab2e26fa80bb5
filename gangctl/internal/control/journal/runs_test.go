package journal

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/record"
)

func TestACancelOvertakesAMoveButNotAReplicas(t *testing.T) {
	for derived, cause := range map[bool]string{false: "cancelled", true: "moved"} {
		r := &record.Record{Phase: record.Done, Outcome: record.Cancelled, Derived: derived}
		r.Current.Cause = record.Moved
		assert.Equal(t, cause, concluded(history.Attempt{}, r, r).Cause)
	}
}
