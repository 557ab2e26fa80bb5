package jobspec_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/internal/names"
)

func TestATaskThatHidesItsPeersGPUsIsAHostOfItsOwn(t *testing.T) {
	const own = "caravan-${NOMAD_ALLOC_ID}-${NOMAD_TASK_NAME}"
	for name, c := range map[string]struct {
		change func(sketch)
		want   string
	}{
		"docker":            {func(sketch) {}, own},
		"podman":            {func(s sketch) { s.task.Driver = "podman" }, own},
		"exec":              {func(s sketch) { s.task.Driver = "exec" }, own},
		"two in one member": {func(s sketch) { s.single().group.AddTask(jobtest.Task("u", 500)) }, own},
		"the job's own":     {func(s sketch) { s.task.Env = map[string]string{names.EnvNCCLHost: "mine"} }, "mine"},
		"raw_exec":          {func(s sketch) { s.task.Driver = "raw_exec" }, ""},
		"privileged":        {func(s sketch) { s.task.Config["privileged"] = true }, ""},
		"no GPUs":           {func(s sketch) { s.task.Resources.Devices = nil }, ""},
		"alone":             {func(s sketch) { s.single() }, ""},
	} {
		s := newSketch()
		s.task.Driver = "docker"
		c.change(s)
		require.Equal(t, c.want, admit(t, s.job).TaskGroups[0].Tasks[0].Env[names.EnvNCCLHost], name)
	}
}

func TestAKeyThatCanDoNothingGivesAWarning(t *testing.T) {
	prestart := func(s sketch) {
		s.task.Lifecycle = &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart}
		s.group.AddTask(jobtest.Task("main"))
	}
	under := func(driver string) func(sketch) { return func(s sketch) { s.task.Driver = driver } }
	values := map[string]string{"gang_ipc": "shared", "gang_gpu_ids": "ordinals", "gang_rank_order": "topology"}
	for _, c := range []struct {
		key    string
		change func(sketch)
		want   string
	}{
		{"gang_ipc", under(names.Driver), ""},
		{"gang_ipc", under("raw_exec"), ""},
		{"gang_ipc", func(s sketch) { s.job.AddTaskGroup(jobtest.Group("helper", 1, jobtest.Task("t"))) }, ""},
		{"gang_ipc", under("docker"), "only the caravan driver can join tasks"},
		{"gang_ipc", func(s sketch) { s.group.Networks = []*api.NetworkResource{{Mode: "bridge"}} }, "a network of their own"},
		{"gang_ipc", func(s sketch) { s.independent() }, "independent members"},
		{"gang_ipc", prestart, "main tasks have no GPUs"},
		{"gang_gpu_ids", under("docker"), ""},
		{"gang_gpu_ids", prestart, ""},
		{"gang_gpu_ids", func(s sketch) { prestart(s); s.task.Driver = "exec" }, "starts before the gate"},
		{"gang_gpu_ids", under("qemu"), "which GPUs the qemu driver shows it"},
		{"gang_gpu_ids", func(s sketch) { s.task.Driver, s.task.Config["devices"] = "podman", []string{"/dev/nvidia1"} }, "the host's devices"},
		{"gang_gpu_ids", func(s sketch) { s.task.Env = map[string]string{names.EnvCUDAOrder: "FASTEST_FIRST"} }, "replaces it"},
		{"gang_rank_order", func(s sketch) { s.independent() }, "independent members"},
	} {
		s := newSketch()
		s.job.SetMeta(c.key, values[c.key])
		c.change(s)
		if warnings := s.differences(t); c.want == "" {
			require.Empty(t, warnings, c.key)
		} else {
			require.Len(t, warnings, 1, c.want)
			require.Contains(t, warnings[0], c.want)
		}
	}
}
