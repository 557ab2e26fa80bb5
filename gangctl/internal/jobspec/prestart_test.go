package jobspec_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/internal/names"
)

func prestartTask(driver string, counts ...uint64) *api.Task {
	task := jobtest.Task("before", counts...)
	task.Driver, task.Lifecycle = driver, &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart}
	return task
}

func TestAPrestartTaskThatBooksNoGPUIsShownNone(t *testing.T) {
	admittedEnv := func(task *api.Task) map[string]string {
		task.Env = map[string]string{names.EnvNvidiaDevices: "all"}
		return admit(t, jobtest.Held("j", jobtest.Group("g", 1, task, jobtest.Task("main", 1000)))).TaskGroups[0].Tasks[0].Env
	}
	for _, driver := range []string{"docker", "podman", "raw_exec"} {
		assert.Subset(t, admittedEnv(prestartTask(driver)), map[string]string{names.EnvNvidiaDevices: "", names.EnvCUDADevices: ""}, driver)
	}
	mig := prestartTask("docker")
	mig.Resources.Devices = []*api.RequestedDevice{{Name: "nvidia/gpu/A100 MIG 1g.5gb"}}
	assert.NotContains(t, admittedEnv(mig), names.EnvCUDADevices, "NVIDIA's plugin doesn't set it, so it would hide the device")
}

func TestAPrestartTaskWithSeveralGPUsGetsAWarning(t *testing.T) {
	warnings := func(task *api.Task) []string {
		s := newSketch()
		s.group.Tasks = append(s.group.Tasks, task)
		return s.differences(t)
	}
	assert.Empty(t, warnings(prestartTask("docker", 1000)))
	assert.Empty(t, warnings(prestartTask(names.Driver, 2000)))
	found := warnings(prestartTask("docker", 2000))
	require.Len(t, found, 1)
	assert.Contains(t, found[0], `"before" books 2 GPUs, but under docker it is shown only one`)
}
