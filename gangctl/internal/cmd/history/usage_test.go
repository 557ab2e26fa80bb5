package history

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
)

func TestUnknownUseIsAWordInTheTableAndStaysANumberInJSON(t *testing.T) {
	for want, total := range map[string]report.Usage{
		"unknown": {},
		"0":       {SampledGPUHours: 2},
		"1.5":     {UsedGPUHours: 1.5}, // As an older release has counted it.
	} {
		total.Queue, total.Namespace, total.BookedGPUHours = "lab", "default", 2
		var table strings.Builder
		require.NoError(t, showTotals(&table, []report.Usage{total}))
		assert.Equal(t, want, strings.Fields(strings.Split(table.String(), "\n")[1])[3])

		text, err := json.Marshal(total)
		require.NoError(t, err)
		assert.Regexp(t, `"used_gpu_hours":\d`, string(text))
	}
}
