package loop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec/jobtest"
)

// A job with a record is no longer compared with the history.
func TestARequestMakesNoRecordForAJobThatMustNotRunAgain(t *testing.T) {
	j := &state.Job{Managed: true}
	j.Job = jobtest.Read(t, jobtest.Held("j", jobtest.Group("g", 1, jobtest.Task("t"))).SetMeta("gang_rerun", "never"))
	require.False(t, hasDueSave(j, false))
	j.StoredEnding = &record.Ending{Spec: j.Job.Spec.Fingerprint, Outcome: record.Succeeded}
	require.True(t, hasDueSave(j, false))
}
