package logs

import (
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinesAreTheSameHoweverTheyAreCut(t *testing.T) {
	const text = "one\n\ndos\r\n10%\r20%\r\xff end"
	for cut := range len(text) {
		var out strings.Builder
		lines := NewLines(&out, "> ", &sync.Mutex{})
		for _, part := range []string{text[:cut], text[cut:]} {
			_, err := lines.Write([]byte(part))
			require.NoError(t, err)
		}
		require.NoError(t, lines.Flush())
		assert.Equal(t, "> one\n> \n> dos\r\n> 10%\r> 20%\r> \xff end\n", out.String(), cut)
	}
}

func TestAnEndlessLineIsNotHeldBack(t *testing.T) {
	var out strings.Builder
	_, err := NewLines(&out, "", &sync.Mutex{}).Write(make([]byte, maxLine))
	require.NoError(t, err)
	assert.Equal(t, maxLine+1, out.Len())
}

func TestLastLines(t *testing.T) {
	for n, want := range []string{"", "c", "\nc", "a\n\nc", "a\n\nc"} {
		assert.Equal(t, want, string(lastLines([]byte("a\n\nc"), n)))
	}
	assert.Equal(t, "b\n", string(lastLines([]byte("a\nb\n"), 1)))
}

func TestLogFilesAreInTheOrderOfRotation(t *testing.T) {
	var files []api.AllocFileInfo
	for _, name := range []string{"t.stdout.10", "t.stdout.9", "t.stdout.8", "t.stderr.9", ".t.stdout.fifo", "t.stdout.stdout.9"} {
		files = append(files, api.AllocFileInfo{Name: name})
	}
	s := stream{task: "t", kind: "stdout", number: 9}
	assert.Equal(t, []logFile{{name: "t.stdout.9", number: 9}, {name: "t.stdout.10", number: 10}}, s.unreadFiles(files))
}
