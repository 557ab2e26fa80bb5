package journal

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheCommandIsEnteredAsItWasTyped(t *testing.T) {
	shell := []string{"/bin/sh", "-c", `eval "$@"`, "gangctl", "export KEY='$''{secret}';", "cd /home/ann || exit;"}
	for _, c := range []struct{ words, want []string }{
		{[]string{"exec", "python", "--lr=0.1", "'a b'", "''", "exec"}, []string{"python", "--lr=0.1", "a b", "", "exec"}},
		{[]string{`exec "$@"`, `'it'\''s'`, `'$''{x}'`, `'a'"$(printf '\377\376')"'b'`}, []string{"it's", "${x}", "a\xff\xfeb"}},
	} {
		assert.Equal(t, c.want, withoutSubmitShell(slices.Concat(shell, c.words)))
	}
	for _, other := range [][]string{
		nil, {"exec"}, {"/bin/sh", "-c", "true", "name", "exec", "x"}, shell,
		slices.Concat(shell, []string{"exec", "$HOME"}), slices.Concat(shell, []string{"exec", "'open"}), slices.Concat(shell, []string{"exec", `"$(printf '\777')"`}),
	} {
		assert.Equal(t, other, withoutSubmitShell(other))
		assert.Equal(t, other, withoutScriptShell(other))
	}
	assert.Equal(t, []string{"run.sh", "x"}, withoutScriptShell([]string{"/bin/sh", "-c", `exec /bin/bash "$NOMAD_TASK_DIR"/run.sh "$@"`, "run.sh", "x"}))
}
