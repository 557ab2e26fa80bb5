package cgroup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEnableFillsOnlyTheGapAboveACgroup(t *testing.T) {
	root := t.TempDir()
	for dir, controllers := range map[string]string{"": "cpu dmem", "a": "cpu dmem", "a/b": "cpu", "a/b/task": "cpu"} {
		require.NoError(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, dir, "cgroup.controllers"), []byte(controllers), 0o644))
		require.NoError(t, os.WriteFile(filepath.Join(root, dir, "cgroup.subtree_control"), nil, 0o644))
	}
	require.NoError(t, Enable(root, root+"/a/b/task", "dmem"))
	require.NoError(t, Enable(root, root+"/a/b/task", "unknown"))
	for dir, want := range map[string]string{"": "", "a": "+dmem", "a/b": "+dmem", "a/b/task": ""} {
		assert.Equal(t, want, read(filepath.Join(root, dir), "cgroup.subtree_control"), dir)
	}
	assert.ErrorContains(t, Enable(root, t.TempDir(), "dmem"), "not below")
}
