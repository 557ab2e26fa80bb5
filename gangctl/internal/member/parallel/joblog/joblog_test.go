package joblog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const fixture = "testdata/v1.log"

func TestReadTheFixture(t *testing.T) {
	h, err := Read(fixture)
	require.NoError(t, err)
	for seq, want := range map[int64][2]bool{1: {true, true}, 2: {true, false}, 70: {true, false}, 6: {}} {
		assert.Equal(t, want, [2]bool{h.Logged(seq), h.Succeeded(seq)}, seq)
	}
	assert.True(t, Owner{Job: "default/train", Command: "abc", Attempt: 3}.Continues(fixture))
	assert.False(t, Owner{Job: "default/train", Command: "abc", Attempt: 2}.Continues(fixture))
	assert.False(t, Owner{Job: "default/train", Command: "other", Attempt: 3}.Continues(fixture))
}

func TestALogCutAnywhereResumes(t *testing.T) {
	whole, err := os.ReadFile(fixture)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "log")
	for size := range whole {
		require.NoError(t, os.WriteFile(path, whole[:size], 0o600))
		log, before, err := Resume(path)
		require.NoError(t, err, size)
		require.NoError(t, log.Add(Entry{Seq: 5, Command: "two\nlines"}))
		require.NoError(t, log.Close())

		after, err := Read(path)
		require.NoError(t, err, size)
		require.True(t, after.Succeeded(5), size)
		require.False(t, after.Succeeded(2) || after.Succeeded(70), size)
		require.Equal(t, before.Logged(1), after.Logged(1), size)
		require.True(t, before.Logged(1) || !strings.Contains(string(whole[:size]), "echo a"), size)
	}
}

func TestAnotherFileIsLeftAlone(t *testing.T) {
	for _, content := range []string{"notes", "notes\n", header + "1,:,0,0,0,0,0,0,true\n", "my notes\nmore"} {
		path := filepath.Join(t.TempDir(), "log")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		_, _, err := Resume(path)
		require.ErrorContains(t, err, "is not from a job log")
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, content, string(after))
	}
}
