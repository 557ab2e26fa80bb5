package slurm

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinksReplaceOnlyTheirOwnKind(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	require.NoError(t, makeLinks(dir))
	require.NoError(t, makeLinks(dir))
	self, err := os.Executable()
	require.NoError(t, err)
	target, err := os.Readlink(filepath.Join(dir, "sbatch"))
	require.NoError(t, err)
	assert.Equal(t, self, target)

	withSlurm := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(withSlurm, "salloc"), []byte("real"), 0o700))
	require.ErrorContains(t, makeLinks(withSlurm), "nothing was changed")
	assert.NoFileExists(t, filepath.Join(withSlurm, "sbatch"))
}

func TestALinksNameIsTheCommand(t *testing.T) {
	assert.Equal(t, []string{"slurm", "sbatch", "job.sh"}, Arguments([]string{"/opt/bin/sbatch", "job.sh"}))
	assert.Equal(t, []string{"status"}, Arguments([]string{"gangctl", "status"}))
}
