package launch

import (
	"errors"
	"os"
	"os/exec"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/plugin/driverpb"
)

func taskWithLogs(t *testing.T) (task Task, log string) {
	task = Task{Nomad: &driverpb.TaskConfig{AllocDir: t.TempDir(), Name: "main", StderrPath: "a pipe"}}
	require.NoError(t, os.MkdirAll(task.SharedDir()+"/logs", 0o755))
	require.NoError(t, os.WriteFile(task.SharedDir()+"/logs/main.stderr.9", []byte("old: not found\n"), 0o644))
	return task, task.SharedDir() + "/logs/main.stderr.10"
}

func TestWhatRealShellsSayIsQuoted(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/data", nil, 0o644))
	require.NoError(t, os.WriteFile(dir+"/conda", []byte("#!/no/such/python\n"), 0o755))
	require.NoError(t, os.WriteFile(dir+"/foreign", []byte("\x7fELF\x00\x00 of another machine"), 0o755))
	for _, shell := range []string{"sh", "bash"} {
		for _, command := range []string{"pyton", dir + "/missing", dir + "/data", dir + "/conda", dir + "/foreign"} {
			task, log := taskWithLogs(t)
			cmd := exec.Command(shell, "-c", "echo working >&2; "+command)
			cmd.Env = []string{"LC_ALL=C"}
			_, err := cmd.Output()
			exit, failed := errors.AsType[*exec.ExitError](err)
			require.True(t, failed)
			require.NoError(t, os.WriteFile(log, exit.Stderr, 0o644))
			assert.Contains(t, task.ShellError(exit.ExitCode()), command+": ", "%s said %s", shell, exit.Stderr)
		}
	}
}

func TestNoOtherOutputIsQuoted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task, log := taskWithLogs(t)
		require.NoError(t, os.WriteFile(log, []byte("\x1b\xff: not found\n"), 0o644))
		assert.Equal(t, "\ufffd: not found", task.ShellError(127))
		assert.Empty(t, task.ShellError(1))

		outside := t.TempDir() + "/file"
		require.NoError(t, errors.Join(os.Rename(log, outside), os.WriteFile(log, []byte("x: not found\nthe password is 1234\n"), 0o644)))
		assert.Empty(t, task.ShellError(127))
		require.NoError(t, errors.Join(os.Remove(log), os.Symlink(outside, log)))
		assert.Empty(t, task.ShellError(127))
	})
}
