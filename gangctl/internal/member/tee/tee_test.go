package tee

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
)

func TestStatusAndOutput(t *testing.T) {
	file := filepath.Join(t.TempDir(), "new", "log")
	for script, want := range map[string]int{"exit 0": 0, "exit 3": 3, "kill -KILL $$": 137} {
		var out strings.Builder
		status := Command().Run(t.Context(), cli.Streams{Out: &out, Err: t.Output()}, []string{file, "--", "sh", "-c", "echo line; " + script})
		assert.Equal(t, want, status, script)
		assert.Equal(t, "line\n", out.String())
	}
	assert.Equal(t, 127, Command().Run(t.Context(), cli.Streams{Out: t.Output(), Err: t.Output()}, []string{file, "--", "no-such-program"}))
	kept, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Regexp(t, "^line\nline\nline\ngangctl: .*no-such-program", string(kept))
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space") }

func TestAFullDiskIsReportedOnce(t *testing.T) {
	var complaints strings.Builder
	kept := &keeper{file: fullDisk{}, complaints: &complaints}
	for range 2 {
		_, err := kept.Write([]byte("x"))
		require.NoError(t, err)
	}
	assert.Equal(t, "gangctl: the output file is incomplete: no space\n", complaints.String())
}
