package slurm_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/slurm"
)

func TestEachTaskGetsAGPU(t *testing.T) {
	if err := slurm.Available(); err != nil {
		t.Skip("Slurm can't run:", err)
	}
	c := slurm.Start(t, 2, 2)
	output := c.Run("srun", "--ntasks", "4", "--gpus-per-task", "1", "sh", "-c", "echo $SLURMD_NODENAME:$CUDA_VISIBLE_DEVICES")
	assert.ElementsMatch(t, []string{"n1:0", "n1:1", "n2:0", "n2:1"}, strings.Fields(output))
}
