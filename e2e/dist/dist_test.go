//go:build dist

// Package dist_test installs Caravan away from the checkout, and runs the example gang on that copy.
package dist_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/names"
	"caravan/internal/version"
)

// installation has the folders of an installed copy.
type installation struct{ bin, plugins, shared string }

func under(prefix string) installation {
	return installation{
		bin:     filepath.Join(prefix, "bin"),
		plugins: filepath.Join(prefix, "lib/caravan/plugins"),
		shared:  filepath.Join(prefix, "share/caravan"),
	}
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, output)
	return string(output)
}

func TestRelease(t *testing.T) {
	t.Parallel()
	dist, platform, stem := t.TempDir(), "linux_"+runtime.GOARCH, "caravan_"+version.Number
	run(t, dist, harness.Path("scripts/dist.sh"), version.Number, dist, platform)
	assert.Equal(t, 3, strings.Count(run(t, dist, "sha256sum", "--check", stem+"_SHA256SUMS"), ": OK\n"))

	t.Run("package", func(t *testing.T) {
		root, deb := harness.TempDir(t), stem+"-1_"+runtime.GOARCH+".deb"
		assert.Regexp(t, `^libc6 \(>= 2\.\d+\)`, run(t, dist, "dpkg-deb", "--field", deb, "Depends"))
		run(t, dist, "dpkg-deb", "--extract", deb, root)
		secrets, err := os.Stat(filepath.Join(root, "etc/caravan/caravan.env"))
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), secrets.Mode())
		under(filepath.Join(root, "usr")).works(t)
	})
	t.Run("archive", func(t *testing.T) {
		dir := harness.TempDir(t)
		run(t, dist, "unzip", "-q", stem+"_"+platform+".zip", "-d", dir)
		installation{bin: dir, plugins: dir, shared: dir}.works(t)
	})
}

// TestClone installs the last commit, whatever the working tree holds.
func TestClone(t *testing.T) {
	t.Parallel()
	clone, root := t.TempDir(), harness.TempDir(t)
	run(t, clone, "git", "clone", "--quiet", "file://"+harness.Path(), ".")
	run(t, clone, "make", "install", "DESTDIR="+root, "PREFIX=/opt/gpu tools")
	require.NoError(t, os.RemoveAll(clone))
	under(filepath.Join(root, "opt/gpu tools")).works(t)

	run(t, harness.Path(), "make", "uninstall", "DESTDIR="+root, "PREFIX=/opt/gpu tools")
	assert.Empty(t, run(t, root, "find", ".", "-type", "f"))
}

func (i installation) works(t *testing.T) {
	assert.Contains(t, run(t, i.bin, "./gangctl", "version"), version.Number)
	assert.FileExists(t, filepath.Join(i.shared, "LICENSE"))
	assert.FileExists(t, filepath.Join(i.shared, "CHANGELOG.md"))
	t.Run("on a plain client", i.runsOnAPlainClient)
	t.Run("as gangctl dev", i.runsAsDev)
}

// runsOnAPlainClient follows docs/install.md, from a client that knows nothing of Caravan.
func (i installation) runsOnAPlainClient(t *testing.T) {
	options := harness.Options{
		Nodes:        []harness.NodeSpec{{NoDriver: true, Drivers: []string{names.Driver}}},
		ACL:          true,
		NoController: true,
	}
	options.Programs.Gangctl = filepath.Join(i.bin, "gangctl")
	c := harness.Start(t, options)
	config := filepath.Join(i.shared, "examples/config")

	node := c.Node(1)
	run(t, i.plugins, "cp", names.DevicePlugin, names.DriverPlugin, filepath.Join(node.Dir, "plugins"))
	node.Args = append(node.Args, "-config", filepath.Join(config, "client-simulated.hcl"))
	c.Restart(node)

	c.Nomad("acl", "policy", "apply", "installed", filepath.Join(config, "controller-policy.hcl"))
	token := c.Nomad("acl", "token", "create", "-name", "installed", "-policy", "installed", "-t", "{{.SecretID}}")
	c.AddController(harness.ControllerSpec{
		ConfigFile: filepath.Join(config, "controller.hcl"),
		Env:        []string{"NOMAD_TOKEN=" + strings.TrimSpace(token)},
	})

	c.SubmitFile(filepath.Join(i.shared, "examples/train.nomad.hcl"))
	status := c.WaitState("train", "succeeded", "failed")
	require.Equal(t, "succeeded", status.State, status.JSON)
	assert.Contains(t, c.Nomad("alloc", "logs", status.Members[1].AllocID, "train"), "step 3: the ranks sum to 1")
}

func (i installation) runsAsDev(t *testing.T) {
	harness.TakeSlot(t)
	dir := harness.TempDir(t)
	cmd := exec.Command(filepath.Join(i.bin, "gangctl"), "dev", "-nodes", "1", "-gpus", "2", "-dir", dir)
	cmd.Dir = "/"
	dev := harness.StartDev(t, cmd, dir)
	dev.Shell(`cd / && gangctl run "$1"`, filepath.Join(i.shared, "examples/train.nomad.hcl"))
	assert.Regexp(t, `"state": *"succeeded"`, dev.Shell("gangctl status -json train"))
	require.NoError(t, dev.Stop(syscall.SIGINT))
	assert.Empty(t, harness.Leftovers(t, dir))
}
