package query

import (
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
)

func TestFragmentationLiesOnTheSmallestRemainders(t *testing.T) {
	gpus := []report.GPU{{Healthy: true, FreeMilli: 1000}, {Healthy: true, FreeMilli: 300}, {FreeMilli: 50}, {Healthy: true, FreeMilli: 100}}
	divideFragmentation(gpus, 250)
	var got []float64
	for _, gpu := range gpus {
		got = append(got, gpu.FragmentedMilli)
	}
	require.Equal(t, []float64{0, 150, 0, 100}, got)
}
