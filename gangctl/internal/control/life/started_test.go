package life

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/nomad"
)

func TestASubmissionAfterAnUnrecordedEndHasNotStarted(t *testing.T) {
	for status, exitCode := range map[string]int{api.AllocClientStatusComplete: 0, api.AllocClientStatusFailed: 1} {
		t.Run(status, func(t *testing.T) {
			s := admitted(t, nil)
			allocs := s.place(2)
			for _, alloc := range allocs {
				s.set(alloc, "t", nomad.Task{Started: s.Now})
			}
			require.True(t, s.StartedAsSubmitted())
			for _, alloc := range allocs {
				s.end(alloc, status, nomad.Task{Started: s.Now, Exited: true, ExitCode: exitCode, Failed: exitCode != 0})
			}
			s.register(s.Job.Spec.Raw)
			require.False(t, s.StartedAsSubmitted())
			s.settle()
			require.True(t, s.Admissible(), "it runs again")
		})
	}
}
