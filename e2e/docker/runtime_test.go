//go:build docker

package docker_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"caravan/e2e/containers"
	"caravan/internal/names"
)

// This file is the stand-in for nvidia-container-runtime: the test program, when it is called by
// that name. It follows the source of NVIDIA's Container Toolkit 1.20 in its default mode, for the
// requests that can be made with UUIDs. It adds device nodes, and no libraries.

const (
	runtimePath = "/run/nvidia/nvidia-container-runtime"
	// recordDir has a file for each container that the stand-in was asked to create, named
	// ALLOCATION.TASK.CONTAINER, with the NVIDIA_VISIBLE_DEVICES that it was given.
	recordDir = "/run/nvidia/requests"
)

// runAsRuntime edits the spec of a container that is being created, and then becomes runc.
func runAsRuntime(args []string) error {
	if bundle := slices.Index(args, "--bundle"); bundle >= 0 && slices.Contains(args, "create") {
		if err := addGPUs(filepath.Join(args[bundle+1], "config.json"), args[len(args)-1]); err != nil {
			return err
		}
	}
	runc, err := exec.LookPath("runc")
	if err != nil {
		return err
	}
	return syscall.Exec(runc, append([]string{runc}, args...), os.Environ())
}

type object = map[string]any

func addGPUs(specFile, container string) error {
	file, err := os.Open(specFile)
	if err != nil {
		return err
	}
	defer file.Close()
	var spec object
	decoder := json.NewDecoder(file)
	decoder.UseNumber()
	if err := decoder.Decode(&spec); err != nil {
		return err
	}
	process, linux := spec["process"].(object), spec["linux"].(object)
	entries, env := process["env"].([]any), map[string]string{}
	for _, entry := range entries {
		key, value, _ := strings.Cut(entry.(string), "=")
		env[key] = value
	}
	record := filepath.Join(recordDir, env["NOMAD_ALLOC_ID"]+"."+env["NOMAD_TASK_NAME"]+"."+container)
	if err := os.WriteFile(record, []byte(env[names.EnvNvidiaDevices]), 0o644); err != nil {
		return err
	}
	gpus, err := requestedGPUs(env[names.EnvNvidiaDevices])
	if err != nil || len(gpus) == 0 {
		return err
	}
	devices, _ := linux["devices"].([]any)
	for _, index := range gpus {
		path := "/dev/" + containers.DeviceNode(index)
		devices = slices.DeleteFunc(devices, func(device any) bool { return device.(object)["path"] == path })
		devices = append(devices, object{"path": path, "type": "c", "major": 1, "minor": 3, "fileMode": 0o666})
	}
	linux["devices"] = devices
	// The real one does this so that its older hook adds nothing a second time.
	entries = slices.DeleteFunc(entries, func(entry any) bool { return strings.HasPrefix(entry.(string), names.EnvNvidiaDevices+"=") })
	process["env"] = append(entries, names.EnvNvidiaDevices+"=void")
	edited, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	return os.WriteFile(specFile, edited, 0o644)
}

// requestedGPUs returns the indexes of the GPUs that a value of NVIDIA_VISIBLE_DEVICES asks for.
func requestedGPUs(value string) ([]int, error) {
	if slices.Contains([]string{"", "void", "none"}, value) {
		return nil, nil
	}
	var indexes []int
	if value == "all" {
		for i := range containers.GPUs {
			indexes = append(indexes, i)
		}
		return indexes, nil
	}
	for uuid := range strings.SplitSeq(value, ",") {
		index := containers.Index(uuid)
		if index < 0 {
			return nil, fmt.Errorf("no GPU has the UUID %q", uuid)
		}
		indexes = append(indexes, index)
	}
	return indexes, nil
}

// requests returns the NVIDIA_VISIBLE_DEVICES of each container that the stand-in created for a task.
func requests(r containers.Rig, allocID, task string) []string {
	files, err := filepath.Glob(filepath.Join(recordDir, allocID+"."+task+".*"))
	require.NoError(r.T(), err)
	var values []string
	for _, file := range files {
		value, err := os.ReadFile(file)
		require.NoError(r.T(), err)
		values = append(values, string(value))
	}
	return values
}
