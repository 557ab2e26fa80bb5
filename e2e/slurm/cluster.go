package slurm

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	// systemPath has no real Slurm of ours. Cluster.Bin comes before it, and so hides one that the machine has.
	systemPath     = "/usr/sbin:/usr/bin:/sbin:/bin"
	commandTimeout = 15 * time.Minute
)

// Cluster is a cluster as a user of Slurm's commands sees it, whether Slurm or Caravan runs it.
// Every method fails the test on an error.
type Cluster struct {
	// Bin is the folder with sbatch and the other commands.
	Bin string

	t   testing.TB
	dir string
	env []string
	// enter goes before a command line, and takes it into the cluster's namespaces.
	enter []string
}

// Command prepares one of Slurm's commands, such as sbatch, or a program with an absolute path, to run
// against the cluster from the cluster's folder. It is killed when the test ends.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	c.t.Cleanup(cancel)
	if !filepath.IsAbs(program) {
		program = filepath.Join(c.Bin, program)
	}
	line := slices.Concat(c.enter, []string{program}, args)
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Dir, cmd.Env = c.dir, slices.Clone(c.env)
	return cmd
}

// Run runs a Command, which must succeed, and returns its standard output.
func (c *Cluster) Run(program string, args ...string) string {
	c.t.Helper()
	var stderr strings.Builder
	cmd := c.Command(program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(c.t, err, "%s %q: %s", program, args, stderr.String())
	return string(stdout)
}
