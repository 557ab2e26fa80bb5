package upgrade_test

import (
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/localcluster"
	"caravan/internal/names"
	"caravan/internal/version"
)

// The release whose jobs and stored state every later version must take over.
const (
	releasedCommit  = "77c5c251ac921b745a30b5533a0f91353a54450a"
	releasedVersion = "0.1.0"
)

var buildRelease = sync.OnceValues(func() ([]byte, error) {
	return exec.Command(harness.Path("scripts", "build-release.sh"), releasedCommit).Output()
})

func releasedPrograms(t *testing.T) localcluster.Programs {
	folder, err := buildRelease()
	if failure, exited := errors.AsType[*exec.ExitError](err); exited {
		t.Fatalf("build the released programs: %s", failure.Stderr)
	}
	require.NoError(t, err)
	return programsIn(strings.TrimSpace(string(folder)))
}

func programsIn(folder string) localcluster.Programs {
	return localcluster.Programs{
		Gangctl:      filepath.Join(folder, "gangctl"),
		DevicePlugin: filepath.Join(folder, names.DevicePlugin),
		DriverPlugin: filepath.Join(folder, names.DriverPlugin),
	}
}

// install copies programs into a folder as the manual says, so that a running process keeps its old file.
func install(t testing.TB, folder string, programs ...string) {
	output, err := exec.Command("install", append([]string{"-t", folder}, programs...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// waitForPluginVersion waits until a node's driver and all its GPUs report a version.
func waitForPluginVersion(c *harness.Cluster, node *localcluster.Node, want string) {
	c.Eventually("both plugins of "+node.Name+" to have version "+want, func() bool {
		info, _, err := c.API.Nodes().Info(node.ID, nil)
		require.NoError(c.T(), err)
		for _, gpu := range info.NodeResources.Devices {
			if reported := gpu.Attributes[names.AttrPluginVersion]; reported == nil || reported.String() != want {
				return false
			}
		}
		return info.Attributes[names.NodeAttrVersion] == want && len(info.NodeResources.Devices) > 0
	})
}

// assertDoctorFindsOneVersion checks that all programs are the current ones, and that they can read all that is stored.
func assertDoctorFindsOneVersion(c *harness.Cluster) {
	findings := ask[[]struct{ Level, Check, Message string }](c, "doctor", "-json")
	var messages []string
	for _, finding := range findings {
		if finding.Check == "versions" || finding.Check == "state" {
			messages = append(messages, finding.Message)
		}
	}
	assert.Equal(c.T(), []string{"All that runs has version " + version.Number + "."}, messages)
}

// ask runs the installed gangctl, and decodes its JSON.
func ask[T any](c *harness.Cluster, args ...string) (answer T) {
	c.T().Helper()
	output := c.Gangctl(args...)
	require.NoError(c.T(), json.Unmarshal([]byte(output), &answer), output)
	return answer
}
