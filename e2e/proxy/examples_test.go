package proxy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

var typedHoldBlock = regexp.MustCompile(`(?s)constraint \{[^}]*?"\$\{meta.gang_admitted\}"[^}]*\}`)

// text is a jobspec as it stands.
type text string

func (t text) String() string { return string(t) }

func TestExamplesRunWithoutTheirHolds(t *testing.T) {
	t.Parallel()
	nodes := harness.Nodes(3, 4)
	shared := harness.TempDir(t)
	for i := range nodes {
		nodes[i].HostVolumes = map[string]string{"checkpoints": shared}
	}
	c := startSecure(t, nodes, "").WithEnv(
		"NOMAD_VAR_output="+harness.TempDir(t), "NOMAD_VAR_home="+harness.TempDir(t), "NOMAD_VAR_steps=2", "NOMAD_VAR_seconds=1")
	files, err := filepath.Glob(harness.Example("*.nomad.hcl"))
	require.NoError(t, err)
	tests := map[string]harness.Subtest{}
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		if !typedHoldBlock.Match(source) {
			continue
		}
		job := text(typedHoldBlock.ReplaceAll(source, nil))
		tests[filepath.Base(file)] = func(t *testing.T, c *harness.Cluster) {
			require.NotContains(t, job, "gang_admitted")
			if strings.Contains(string(job), "volume_mount") && os.Geteuid() != 0 && exec.Command("unshare", "--map-root-user", "--mount", "true").Run() != nil {
				t.Skip("mounting a volume needs root or user namespaces")
			}
			id := regexp.MustCompile(`(?m)^job "(.+)"`).FindStringSubmatch(string(job))[1]
			expect(c, 0, job, "validate")
			expect(c, 0, job, "run")
			assert.NotContains(t, expect(c, 0, job, "plan"), "may have changed")
			if strings.Contains(string(job), `type = "batch"`) {
				c.EndsAs(id, "succeeded")
				return
			}
			version := *storedJob(c, id).Version
			expect(c, 0, job, "run")
			assert.Equal(t, version, *storedJob(c, id).Version)
			c.Nomad("job", "stop", id)
		}
	}
	require.Greater(t, len(tests), 8)
	tests["README.md"] = func(t *testing.T, c *harness.Cluster) {
		readme, err := os.ReadFile(harness.Path("README.md"))
		require.NoError(t, err)
		job := text(regexp.MustCompile("(?s)```hcl\n(.*?)```").FindSubmatch(readme)[1])
		require.NotContains(t, job, "gang_")
		_, err = c.API.Namespaces().Register(&api.Namespace{Name: "readme"}, nil)
		require.NoError(t, err)
		c = c.In("readme")
		expect(c, 0, job, "run")
		assert.Contains(t, c.Output(c.EndsAs("train", "succeeded").Members[3].AllocID, "train"), "rank 3 of 4 has GPU-")
	}
	c.Together(tests)
}
