package logs

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
)

func TestTaskLinesWhereverTheOutputIsCut(t *testing.T) {
	output := report.TaskMark(4) + "a\nno end" + report.TaskMark(17) + report.TaskMark(999999999) + "\x1e own\n\x1egangctl: ta"
	for rank, want := range map[int]string{
		AllRanks: "[4] a\n[4] no end\n[999999999] \x1e own\n[999999999] \x1egangctl: ta\n", 4: "[4] a\n[4] no end\n", 17: "",
	} {
		for size := 1; size <= len(output); size++ {
			var out strings.Builder
			m := NewMerger(nil, Options{Rank: rank}, &out, &out, nil)
			lines := m.newTaskLines(&out, 999999999)
			for chunk := range slices.Chunk([]byte(output), size) {
				_, err := lines.Write(chunk)
				require.NoError(t, err)
			}
			require.NoError(t, lines.Flush())
			require.Equal(t, want, out.String(), "in pieces of %d bytes", size)
			assert.Len(t, m.seenRanks, 3)
		}
	}
}

func TestTheTailIsThatOfEachTask(t *testing.T) {
	output := "of an unknown task\n" + report.TaskMark(1) + "a\nb\n" + report.TaskMark(2) + "c\nd"
	assert.Equal(t, report.TaskMark(1)+"b\n"+report.TaskMark(2)+"d", string(lastLinesOfTasks([]byte(output), 1)))
	assert.Equal(t, "c\nd", string(report.LastTaskOutput([]byte(output))))
}
