package localcluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/gpu"
	"caravan/internal/names"
)

// probeTimeout allows for NVML's start, which takes seconds for each GPU without persistence mode.
const probeTimeout = time.Minute

// FindGPUs returns the machine's GPUs, as the device plugin sees them. Those that this process's
// CUDA_VISIBLE_DEVICES hides are marked as left out. It fails unless at least one can be offered.
func FindGPUs(ctx context.Context, programs Programs) ([]gpu.Probed, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, programs.DevicePlugin, "probe")
	var stderr strings.Builder
	cmd.Env, cmd.Stderr, cmd.WaitDelay = HostEnv(), &stderr, time.Second
	output, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("wait for NVIDIA's driver to list the GPUs: %w", ctx.Err())
	case err != nil:
		return nil, errors.New(cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
	var gpus []gpu.Probed
	if err := json.Unmarshal(output, &gpus); err != nil {
		return nil, fmt.Errorf("read the output of %s: %w", cmd, err)
	}
	if len(gpus) == 0 {
		return nil, errors.New("NVIDIA's driver lists no GPU")
	}
	if visible, set := os.LookupEnv(names.EnvCUDADevices); set {
		if err := keepVisible(gpus, visible); err != nil {
			return nil, err
		}
	}
	return gpus, RequireOne(gpus)
}

// keepVisible leaves out the GPUs that a list of nvidia-smi's indexes and starts of UUIDs doesn't name.
func keepVisible(gpus []gpu.Probed, list string) error {
	named := make([]bool, len(gpus))
	for id := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		i := slices.IndexFunc(gpus, func(g gpu.Probed) bool {
			return id == strconv.Itoa(g.Index) || strings.HasPrefix(id, "GPU-") && strings.HasPrefix(g.UUID, id)
		})
		if i < 0 {
			return fmt.Errorf("%s names %q, which is no GPU of this machine", names.EnvCUDADevices, id)
		}
		named[i] = true
	}
	for i := range gpus {
		if !named[i] {
			gpus[i].LeftOut = cmp.Or(gpus[i].LeftOut, "it is not in "+names.EnvCUDADevices)
		}
	}
	return nil
}

// RequireOne returns the reason for each GPU if all are left out.
func RequireOne(gpus []gpu.Probed) error {
	var reasons []string
	for _, g := range gpus {
		if g.LeftOut == "" {
			return nil
		}
		reasons = append(reasons, fmt.Sprintf("GPU %d: %s", g.Index, g.LeftOut))
	}
	return fmt.Errorf("every GPU is left out (%s)", strings.Join(reasons, "; "))
}

// RealNode returns a client that offers the GPUs which are not left out, and the machine's own
// memory. A cluster may have only one, or a GPU could be booked twice.
func RealNode(gpus []gpu.Probed) NodeSpec {
	var ignored []string
	for _, g := range gpus {
		if g.LeftOut != "" && g.UUID != "" {
			ignored = append(ignored, g.UUID)
		}
	}
	return NodeSpec{Real: true, DeviceConfig: ListSetting("ignored_gpu_ids", ignored)}
}

// ListSetting returns a line of a plugin's config. CheckConfigText says which values are safe.
func ListSetting(key string, values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value)
	}
	return fmt.Sprintf("%s = [%s]\n", key, strings.Join(quoted, ", "))
}

// CheckConfigText refuses text that Nomad would take for a template in a plugin's config.
func CheckConfigText(text string) error {
	if strings.Contains(text, "${") || strings.Contains(text, "%{") {
		return fmt.Errorf("%q has ${ or %%{ in it, which Nomad's config can't hold", text)
	}
	return nil
}

// GPUProblem returns why a GPU of a node takes no work, or "" if it does.
func GPUProblem(node *api.Node, uuid string) string {
	for _, group := range node.NodeResources.Devices {
		if group.Name != uuid || len(group.Instances) == 0 {
			continue
		}
		if first := group.Instances[0]; !first.Healthy {
			return cmp.Or(first.HealthDescription, "unhealthy")
		}
		return ""
	}
	return "the device plugin doesn't offer it"
}
