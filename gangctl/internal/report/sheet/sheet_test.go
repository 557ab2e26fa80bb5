package sheet

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCSVKeepsTextFromBeingAFormula(t *testing.T) {
	for cell, want := range map[any]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "\t=1": "' =1", "\r\n=1": "'  =1", "＝1": "'＝1", `"=1`: `'"=1`,
		"a;=1; +2": "a;'=1;' +2", "train-1, a=b": "train-1, a=b", "\x1b[2J": " [2J",
		-1: "-1", 0.5: "0.500000", new(3): "3", (*float64)(nil): "", time.Time{}: "",
		time.Date(2026, 11, 1, 0, 0, 0, 0, time.FixedZone("", 3600)): "2026-10-31T23:00:00Z",
	} {
		var out strings.Builder
		table := New(&out)
		table.Row("first", cell)
		require.NoError(t, table.Flush())
		rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		require.NoError(t, err)
		assert.Equal(t, [][]string{{"first", want}}, rows)
	}
}
