//go:build linux && cgo

package nvml_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/internal/gpu/gputest"
)

func TestActivity(t *testing.T) {
	gpus := gputest.GPUs("a", 4)
	gpus[0].Utilization = 21
	gpus[0].Processes = []gputest.Process{{PID: 7, Percent: 10}, {PID: 7, Percent: 30}, {PID: 8, Percent: 1}, {PID: 9, DecoderPercent: 40}, {PID: 10}}
	gpus[2].MIG = true
	gpus[3].Processes = []gputest.Process{{PID: 7, Percent: 4000}}
	library := open(t, gpus)

	busy, err := library.Activity(gpus[0].UUID, 0)
	require.NoError(t, err)
	require.Equal(t, map[int]float64{7: 20, 8: 1, 9: 40}, busy.Percent)
	require.Equal(t, new(21.0), busy.WholePercent)

	const hour = 3600e6
	later, err := library.Activity(gpus[0].UUID, busy.Latest+hour)
	require.NoError(t, err)
	require.Empty(t, later.Percent)
	require.Equal(t, busy.Latest+hour, later.Latest)

	idle, err := library.Activity(gpus[1].UUID, 0)
	require.NoError(t, err, "NOT_FOUND is the answer of an idle GPU")
	require.Empty(t, idle.Percent)

	_, err = library.Activity(gpus[2].UUID, 0)
	require.ErrorContains(t, err, "Not Supported")

	absurd, err := library.Activity(gpus[3].UUID, 0)
	require.ErrorContains(t, err, "NVML says 4000% of process 7")
	require.NotZero(t, absurd.Latest, "the next call must get past that sample")
}
