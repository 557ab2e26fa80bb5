package member

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/member/peers/peerstest"
)

func TestTeeKeepsTheOutputAndTheExitStatus(t *testing.T) {
	file := filepath.Join(t.TempDir(), "new", "log")
	for script, want := range map[string]int{"exit 0": 0, "exit 3": 3, "kill -KILL $$": 137} {
		var out strings.Builder
		status := teeCommand().Run(t.Context(), cli.Streams{Out: &out, Err: t.Output()}, []string{file, "--", "sh", "-c", "echo line; " + script})
		assert.Equal(t, want, status, script)
		assert.Equal(t, "line\n", out.String())
	}
	assert.Equal(t, 127, teeCommand().Run(t.Context(), cli.Streams{Out: t.Output(), Err: t.Output()}, []string{file, "--", "no-such-program"}))
	kept, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Regexp(t, "^line\nline\nline\ngangctl: .*no-such-program", string(kept))
}

func TestServeExitsAsItsCommandDoes(t *testing.T) {
	for _, entry := range peerstest.Gang(t, 1)[0] {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	var out strings.Builder
	assert.Equal(t, 7, Command(nil).Run(t.Context(), cli.Streams{Out: &out, Err: &out}, []string{"serve", "sh", "-c", "exit 7"}))
	assert.Empty(t, out.String())
}
