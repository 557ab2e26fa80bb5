package xid

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDriverJudgesOnlyWhatTheCatalogueLinks(t *testing.T) {
	codes := []int{46, 48, 54, 78, 95, 109, 119, 140, 143, 151}
	for version, want := range map[string][]int{
		"":          {48, 95},
		"565.57.01": {48, 95},
		"570.86.15": {48, 95, 109},
		"575.51":    {48, 95, 109, 143},
	} {
		judged := slices.DeleteFunc(slices.Clone(codes), func(code int) bool { return !DriverJudges(code, version) })
		require.Equal(t, want, judged, version)
	}
	require.False(t, slices.ContainsFunc(codes, Harmless))
}
