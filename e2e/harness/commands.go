package harness

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/internal/localcluster"
)

const commandTimeout = 5 * time.Minute

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares a program to run against the cluster, from the root of the checkout. It is
// killed when the test ends. "nomad" and "gangctl" name the cluster's own, also on its PATH.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	programs := c.Programs()
	switch program {
	case "nomad":
		program = programs.Nomad
	case "gangctl":
		program = programs.Gangctl
	}
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	c.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	path := "PATH=" + filepath.Dir(programs.Gangctl) + ":" + filepath.Dir(programs.Nomad) + ":" + os.Getenv("PATH")
	cmd.Env = slices.Concat(localcluster.HostEnv(), c.Env(), []string{path, "NOMAD_CLI_SHOW_HINTS=false"}, c.env)
	if len(args) > 0 && args[0] == "agent" {
		// A controller would otherwise keep its history outside the test's folders.
		cmd.Env = append([]string{localcluster.DataDirKey + "=" + c.t.TempDir()}, cmd.Env...)
	}
	cmd.Dir, cmd.WaitDelay = Path(), 5*time.Second
	return cmd
}

// Try runs a prepared command, whatever its exit status.
func (c *Cluster) Try(cmd *exec.Cmd) Result {
	c.t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(c.t, err, "run %s", cmd)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Must runs a prepared command that must succeed, and returns its standard output.
func (c *Cluster) Must(cmd *exec.Cmd) string {
	c.t.Helper()
	result := c.Try(cmd)
	require.Zero(c.t, result.Code, "%s\n%s%s", cmd, result.Stdout, result.Stderr)
	return result.Stdout
}

// Nomad runs the nomad command, and returns its standard output.
func (c *Cluster) Nomad(args ...string) string {
	c.t.Helper()
	return c.Must(c.Command("nomad", args...))
}

// TryNomad is Nomad for a command that may fail.
func (c *Cluster) TryNomad(args ...string) Result {
	c.t.Helper()
	return c.Try(c.Command("nomad", args...))
}

// TryExec runs a command in a task that has started. A race in Nomad's client can leave it thinking
// that the task hasn't, until the task's next event. A harmless signal is one.
func (c *Cluster) TryExec(allocID, task string, command ...string) Result {
	c.t.Helper()
	var result Result
	c.Eventually("the client to know that the task has started", func() bool {
		result = c.TryNomad(append([]string{"alloc", "exec", "-i=false", "-t=false", "-task", task, allocID}, command...)...)
		stale := strings.Contains(result.Stderr, "not started yet")
		if stale {
			c.TryNomad("alloc", "signal", "-s", "SIGCONT", allocID, task)
		}
		return !stale
	})
	return result
}

// Gangctl runs gangctl, and returns its standard output.
func (c *Cluster) Gangctl(args ...string) string {
	c.t.Helper()
	return c.Must(c.Command("gangctl", args...))
}

// TryGangctl is Gangctl for a command that may fail.
func (c *Cluster) TryGangctl(args ...string) Result {
	c.t.Helper()
	return c.Try(c.Command("gangctl", args...))
}

// SubmitFile runs `nomad job run -detach` on a jobspec, from its folder, with NAME=VALUE variables.
func (c *Cluster) SubmitFile(path string, variables ...string) {
	c.t.Helper()
	cmd := c.jobRun(path, variables)
	cmd.Dir = filepath.Dir(path)
	c.Must(cmd)
}

// Submit is SubmitFile for the text of a jobspec.
func (c *Cluster) Submit(jobspec string, variables ...string) {
	c.t.Helper()
	cmd := c.jobRun("-", variables)
	cmd.Stdin = strings.NewReader(jobspec)
	c.Must(cmd)
}

func (c *Cluster) jobRun(file string, variables []string) *exec.Cmd {
	args := []string{"job", "run", "-detach"}
	for _, variable := range variables {
		args = append(args, "-var", variable)
	}
	return c.Command("nomad", append(args, file)...)
}

// WriteFile writes a file in a new temporary folder, and returns its path.
func (c *Cluster) WriteFile(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), name)
	require.NoError(c.t, os.WriteFile(path, []byte(content), 0o755))
	return path
}
