package life

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

func TestAReplicaThatScalingHasRemovedMayNotStart(t *testing.T) {
	s := submittedBy(t, alice, controller, independentService).split()
	first := s.DerivedGroups()[0].DerivedID
	second := first
	second.Number = 1
	require.True(t, s.MayStartDerived(DerivedJob{DerivedID: second}))
	s.registerChanged(alice, s.Job.Raw, func(job *api.Job) { job.TaskGroups[0].Count = new(1) })
	require.True(t, s.MayStartDerived(DerivedJob{DerivedID: first}))
	require.False(t, s.MayStartDerived(DerivedJob{DerivedID: second}))
}
