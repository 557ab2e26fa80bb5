package jobspec

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

func TestPodmanIsGivenOnlyItsGPUs(t *testing.T) {
	all := []any{"nvidia.com/gpu=all", "/dev/fuse", "nvidia.com/gpu=3"}
	podman := api.Task{Driver: "podman"}
	mig := api.Task{Driver: "podman", Resources: &api.Resources{Devices: []*api.RequestedDevice{{Name: "nvidia/gpu/MIG 1g.10gb"}}}}
	for name, test := range map[string]struct {
		task          api.Task
		shares        int
		devices, want []any
	}{
		"no share":     {podman, 0, all, []any{"/dev/fuse"}},
		"one share":    {podman, 1, all, []any{"/dev/fuse", "nvidia.com/gpu=${NVIDIA_VISIBLE_DEVICES}"}},
		"two shares":   {podman, 2, all, []any{"/dev/fuse", "nvidia.com/gpu=${CARAVAN_GPU_UUID_0}", "nvidia.com/gpu=${CARAVAN_GPU_UUID_1}"}},
		"the OCI hook": {podman, 1, []any{"/dev/fuse"}, []any{"/dev/fuse"}},
		"MIG":          {mig, 0, all, all},
		"docker":       {api.Task{Driver: "docker"}, 1, all, all},
	} {
		t.Run(name, func(t *testing.T) {
			var log []undoStep
			target := object{"Config": object{"devices": test.devices}}
			narrowCDI(editor{target: target, log: &log}, &test.task, test.shares)
			require.Equal(t, object{"Config": object{"devices": test.want}}, target)
			require.NoError(t, undo(target, log))
			require.Equal(t, object{"Config": object{"devices": test.devices}}, target)
		})
	}
}
