package gang_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestLeastPolicy(t *testing.T) {
	t.Parallel()
	volume := harness.TempDir(t)
	c := harness.Start(t, options([]harness.NodeSpec{
		{GPUs: 2},
		{GPUs: 2, HostVolumes: map[string]string{"checkpoints": volume}},
	}))
	c.Together(map[string]harness.Subtest{
		"grants nothing more": func(t *testing.T, c *harness.Cluster) {
			controller := c.WithEnv("NOMAD_TOKEN=" + c.ControllerToken)
			controller.Nomad("node", "status")
			for _, args := range [][]string{
				{"acl", "token", "list"},
				{"namespace", "apply", "mine"},
				{"node", "eligibility", "-disable", c.Node(1).ID},
				{"var", "put", "nomad/jobs/train", "password=x"},
			} {
				assert.Contains(t, controller.TryNomad(args...).Stderr, "Permission denied", args)
			}
		},
		"runs a job with a host volume": func(t *testing.T, c *harness.Cluster) {
			if os.Geteuid() != 0 && exec.Command("unshare", "--map-root-user", "--mount", "true").Run() != nil {
				t.Skip("mounting a volume needs root or user namespaces")
			}
			// One node has the volume, and an older Nomad can't keep halves apart on one node.
			c.SubmitFile(harness.Example("volume.nomad.hcl"), fmt.Sprint("distinct_gpus=", !c.NomadBefore("1.11.1")))
			status := c.WaitState("volume", "succeeded", "failed")
			require.Equal(t, "succeeded", status.State, status.JSON)
			for _, member := range status.Members {
				assert.Equal(t, "node-2", member.Node)
			}
			saved, err := os.ReadFile(filepath.Join(volume, "rank-1"))
			require.NoError(t, err)
			assert.Equal(t, "saved in attempt 1\n", string(saved))
		},
		"runs a job in a namespace made later": func(t *testing.T, c *harness.Cluster) {
			staysTrue(c, "the controller runs", c.Controller().Running)
			c.Nomad("namespace", "apply", "research")
			researcher := c.In("research").WithEnv("NOMAD_TOKEN=" + c.Token("researcher", `namespace "research" { policy = "write" }`))
			researcher.SubmitFile(harness.Example("train.nomad.hcl"), "steps=1")
			status := researcher.WaitState("train", "succeeded", "failed")
			assert.Equal(t, "succeeded", status.State, status.JSON)
			assert.Equal(t, "research", status.Namespace)
			assert.Len(t, status.Members, 2)
		},
	})
}
