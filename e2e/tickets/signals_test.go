package tickets_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

func testSignals(t *testing.T, c *harness.Cluster) {
	dir, alice, reader := harness.TempDir(t), c.User("alice"), c.User("reader", "read-job", "list-jobs")
	// A task that hears USR1 signals itself in turn, with its workload identity. It ends with what it has heard.
	const script = `i=$SLURM_ARRAY_TASK_ID
trap 'echo USR1 >>heard-$i; scancel --batch --signal=USR2 $SLURM_JOB_ID' USR1
trap 'echo USR2 >>heard-$i; touch ended-$i; exit 0' USR2
touch ready-$i; while :; do sleep 0.2 & wait; done`
	id := strings.TrimSpace(alice.Gangctl("slurm", "sbatch", "--parsable", "--mem=100M", "--array=3,5", "--chdir", dir, "--wrap", script))
	await := func(name string) {
		c.Poll(name, func() error { _, err := os.Stat(filepath.Join(dir, name)); return err })
	}
	await("ready-3")
	await("ready-5")
	c.Eventually("the controller knows that both run", func() bool {
		return strings.Count(alice.Gangctl("slurm", "squeue", "--noheader", "--format=%T", "--jobs", id), "RUNNING") == 2
	})

	assert.Contains(t, reader.TryGangctl("slurm", "scancel", "--batch", "--signal=USR1", id).Stderr, "permission denied")
	alice.Gangctl("slurm", "scancel", "--batch", "--signal=USR1", id+"_5")
	await("ended-5")
	alice.Gangctl("slurm", "scancel", "--batch", "--signal=USR2", id+"_3")
	c.EndsAs(id, "succeeded")
	for name, want := range map[string]string{"heard-3": "USR2\n", "heard-5": "USR1\nUSR2\n"} {
		heard, err := os.ReadFile(filepath.Join(dir, name))
		assert.NoError(t, err)
		assert.Equal(t, want, string(heard), name)
	}
}
