//go:build bench

package bench

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/slurm"
)

// way is one way to run a job of gangSize members, of which a node has room for two.
type way struct {
	name string
	// submit runs the command that a user would, and returns the job's ID without waiting for the job.
	submit func(command []string) (id string)
	// finish waits until a job whose members have exited holds nothing, and says when it reached each stage.
	finish func(id string) history
}

// jobRun submits a jobspec with `nomad job run -detach`.
func jobRun(c *harness.Cluster, name string, j job) way {
	j.pool, j.members, j.mib = "default", gangSize, nodeMemory*2/5
	return nomadWay(c, name, func(command []string) string {
		id := name + "-" + rand.Text()[:8]
		j.command, j.args = command[0], strconv.Quote(command[1])
		c.Submit(j.hcl(id))
		return id
	})
}

// gangctlSubmit leaves the memory to submit, which then asks the controller about the nodes.
func gangctlSubmit(c *harness.Cluster) way {
	return nomadWay(c, submitted, func(command []string) string {
		args := []string{"submit", "-n", strconv.Itoa(gangSize), "-gang", "-gpus", "1", "--"}
		return strings.TrimSpace(c.Gangctl(append(args, command...)...))
	})
}

func nomadWay(c *harness.Cluster, name string, submit func([]string) string) way {
	return way{name, submit, func(id string) history {
		return historyOf(c, id, c.WaitAllocs(id, gangSize, api.AllocClientStatusComplete))
	}}
}

// slurmRun runs srun in the background. Slurm places such a job as it arrives.
func slurmRun(b *testing.B, s *slurm.Cluster, name string) way {
	return slurmWay(b, s, name, func(options, command []string) {
		cmd := s.Command("srun", append(options, command...)...)
		require.NoError(b, cmd.Start())
		// A wait that began only at the end would report the command's deadline, long after its success.
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		b.Cleanup(func() { assert.NoError(b, <-ended) })
	})
}

// slurmBatch submits a batch script whose only command is srun. Slurm places such a job at its
// scheduler's next turn.
func slurmBatch(b *testing.B, s *slurm.Cluster, name string) way {
	return slurmWay(b, s, name, func(options, command []string) {
		s.Run("sbatch", append(options, "--wrap", "srun "+strings.Join(command, " "))...)
	})
}

func slurmWay(b *testing.B, s *slurm.Cluster, name string, submit func(options, command []string)) way {
	return way{
		name: name,
		submit: func(command []string) string {
			job := rand.Text()
			submit([]string{"--job-name", job, "--nodes", strconv.Itoa(startNodes), "--ntasks", strconv.Itoa(gangSize), "--gpus-per-task", "1"}, command)
			return job
		},
		finish: func(job string) history {
			harness.Poll(b, "Slurm's job to complete", func() error {
				if state := s.Run("squeue", "--noheader", "--states", "all", "--format", "%T", "--name", job); state != "COMPLETED\n" {
					return fmt.Errorf("it is %q", state)
				}
				return nil
			})
			// Slurm tells its times only in whole seconds.
			return history{}
		},
	}
}
