package loginshell

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// task returns the environment of one whose profile replaces PATH, as Debian's does. The new PATH has
// only an empty folder, so that no gangctl of this machine is found.
func task(t *testing.T, bin string) []string {
	home := filepath.Join(t.TempDir(), "a $b 'c'")
	require.NoError(t, os.Mkdir(home, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(home, ".bash_profile"), []byte("PATH=/nonexistent\n"), 0o644))
	return []string{"HOME=" + home, "NOMAD_TASK_DIR=" + home, "PATH=" + bin + ":" + os.Getenv("PATH")}
}

func run(env []string, argv ...string) (string, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestALoginShellFindsGangctl(t *testing.T) {
	bin := filepath.Join(t.TempDir(), "my bin")
	require.NoError(t, os.Mkdir(bin, 0o755))
	require.NoError(t, os.WriteFile(bin+"/gangctl", []byte("#!/bin/sh\necho found \"$@\"\n"), 0o755))
	require.NoError(t, os.WriteFile(bin+"/job", []byte("#!/bin/bash -l\nset -eu\ngangctl a\n"), 0o755))
	for _, command := range []string{
		`bash -lc 'gangctl a'`, `bash --login -euc 'exec gangctl a'`, `job`, `sh -c "bash -lc '/usr/bin/env gangctl a'"`, `bash -c job`,
	} {
		out, err := run(task(t, bin), "/bin/sh", "-c", command)
		require.Error(t, err, "%s needs no help: %s", command, out)
		out, err = run(task(t, bin), "/bin/sh", "-c", Prelude+command)
		require.NoError(t, err, out)
		assert.Equal(t, "found a\n", out, command)
	}

	out, err := run(task(t, bin), "/bin/sh", "-c", Prelude+`bash -xc 'echo "$PATH"'`)
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(out, "\n"), "only the user's command is traced: %s", out)
	assert.True(t, strings.HasSuffix(out, "\n"+bin+":"+os.Getenv("PATH")+"\n"), "another shell's PATH stays: %s", out)

	for _, entry := range []string{"BASH_ENV=/own", "NOMAD_TASK_DIR=/nonexistent", "NOMAD_TASK_DIR=", "PATH=/nonexistent"} {
		out, err := run(append(task(t, bin), entry), "/bin/sh", "-c", Prelude+`echo "[$BASH_ENV]"`)
		require.NoError(t, err, entry)
		assert.Equal(t, map[bool]string{true: "[/own]\n", false: "[]\n"}[entry == "BASH_ENV=/own"], out, entry)
	}
}

func TestWithAddsThisProgramsFolder(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	out, err := run(With(task(t, "/nonexistent")), "bash", "-lc", `echo "$PATH"`)
	require.NoError(t, err)
	assert.Equal(t, "/nonexistent:"+filepath.Dir(self)+"\n", out)

	own := append(task(t, "/nonexistent"), "BASH_ENV=/own")
	assert.Equal(t, own, With(own))
}
