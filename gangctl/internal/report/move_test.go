package report_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/report"
)

func TestAPlanTellsIdleJobsFromPreemptedOnes(t *testing.T) {
	plan := report.Plan{Preempts: []string{"a", "b"}}
	assert.Equal(t, "preempt a, b", plan.MakesRoomBy())
	plan.Idle = plan.Preempts
	assert.Equal(t, "have a, b stopped as idle", plan.MakesRoomBy())
}
