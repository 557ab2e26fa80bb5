//go:build podman

// Package podman_test runs held jobs under the real podman driver. NVML is a stand-in, and a CDI
// spec gives each GPU a device node, as NVIDIA's toolkit does for real ones.
package podman_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/e2e/containers"
	"caravan/e2e/harness"
	"caravan/internal/names"
)

func TestMain(m *testing.M) { containers.Main(m, "podman") }

// startEngine starts a podman service that has the image, and stops it when the test ends.
func startEngine(t *testing.T) containers.Engine {
	driver, err := exec.LookPath("nomad-driver-podman")
	require.NoError(t, err, "docs/containers.md lists what this test needs")
	t.Setenv("CONTAINERS_CONF", harness.Path("e2e", "podman", "testdata", "containers.conf"))
	t.Setenv("CONTAINERS_STORAGE_CONF", harness.Path("e2e", "podman", "testdata", "storage.conf"))
	writeCDISpec(t)
	containers.Run(t, "podman", "import", "--quiet", "--change", containers.ImageEnv, containers.RootFS, containers.Image)

	socket := filepath.Join(harness.TempDir(t), "podman.sock")
	service := exec.Command("podman", "system", "service", "--time=0", "unix://"+socket)
	service.Stderr = t.Output()
	service.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	require.NoError(t, service.Start())
	t.Cleanup(func() {
		_ = exec.Command("podman", "rm", "--all", "--force", "--time=0").Run() // Only a failed test leaves any.
		_ = service.Process.Kill()
		_ = service.Wait()
	})
	harness.Poll(t, "podman's socket", func() error { _, err := os.Stat(socket); return err })
	return containers.Engine{
		Driver: "podman", Plugins: []string{driver}, TaskConfig: `devices = ["nvidia.com/gpu=all"]`,
		PluginBlock: fmt.Sprintf("plugin \"nomad-driver-podman\" {\n config { socket_path = %q }\n}", "unix://"+socket),
	}
}

// writeCDISpec gives each GPU's UUID its device node, and "all" every one. Like a spec that NVIDIA's
// toolkit has generated, it replaces NVIDIA_VISIBLE_DEVICES.
func writeCDISpec(t *testing.T) {
	type object = map[string]any
	device := func(name string, nodes ...object) object {
		return object{"name": name, "containerEdits": object{"deviceNodes": nodes}}
	}
	var devices, nodes []object
	for i, gpu := range containers.GPUs {
		node := object{"path": "/dev/" + containers.DeviceNode(i), "hostPath": "/dev/null"}
		devices, nodes = append(devices, device(gpu.UUID, node)), append(nodes, node)
	}
	spec, err := json.Marshal(object{
		"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": append(devices, device("all", nodes...)),
		"containerEdits": object{"env": []string{names.EnvNvidiaDevices + "=void"}},
	})
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll("/run/cdi", 0o755))
	require.NoError(t, os.WriteFile("/run/cdi/nvidia.json", spec, 0o644))
}
