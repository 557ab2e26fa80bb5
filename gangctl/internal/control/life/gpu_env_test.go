package life

import (
	"strconv"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

func TestOrdinalsCountTheGPUsThatATaskCanOpen(t *testing.T) {
	type config = map[string]any
	for name, c := range map[string]struct {
		driver, key, ofNode, gpus string
		config                    config
		faulty                    bool
		// want is "" where the device plugin's value is left to stand.
		want string
	}{
		"docker":                {driver: "docker", key: "ordinals", gpus: "a3+a1", want: "0,1"},
		"one share":             {driver: "podman", key: "ordinals", gpus: "a3", want: "0"},
		"two shares of one GPU": {driver: "exec", key: "ordinals", gpus: "a3+a3", want: "0"},
		"raw_exec":              {driver: "raw_exec", key: "ordinals", gpus: "a3+a1", want: "1,3"},
		"beside a faulty GPU":   {driver: "raw_exec", key: "ordinals", gpus: "a3+a1", faulty: true, want: "a1,a3"},
		"privileged":            {driver: "docker", key: "ordinals", gpus: "a2", config: config{"privileged": true}, want: "2"},
		"a device by hand":      {driver: "podman", key: "ordinals", gpus: "a3+a1", config: config{"devices": []string{"/dev/nvidia0"}}, want: "a1,a3"},
		"all of /dev":           {driver: "docker", key: "ordinals", gpus: "a2", config: config{"volumes": []string{"/dev:/dev"}}},
		"another device":        {driver: "docker", key: "ordinals", gpus: "a2", config: config{"volumes": []string{"/dev/shm:/dev/shm"}}, want: "0"},
		"an unknown driver":     {driver: "qemu", key: "ordinals", gpus: "a2"},
		"the node's default":    {driver: "docker", ofNode: "ordinals", gpus: "a2", want: "0"},
		"the job's choice":      {driver: "docker", key: "uuids", ofNode: "ordinals", gpus: "a2"},
		"no choice":             {driver: "docker", gpus: "a3+a1", want: "a1,a3"},
	} {
		t.Run(name, func(t *testing.T) {
			s := inRacks(t, 1, func(job *api.Job) {
				task := jobtest.Task("t", []uint64{500, 500}[:(len(c.gpus)+1)/3]...)
				task.Driver, task.Config, job.TaskGroups[0].Tasks[0] = c.driver, c.config, task
				if c.key != "" {
					job.SetMeta("gang_gpu_ids", c.key)
				}
			})
			s.Nodes["a"].Attributes = map[string]string{names.NodeAttrGPUIDs: c.ofNode}
			s.Nodes["a"].GPUs[0].Faulty = c.faulty
			s.placeOn("g", c.gpus)
			s.settle()
			env := s.roster(s.Members(), "g").Members[0].Env["t"]
			require.Equal(t, c.want, env[names.EnvCUDADevices])
			require.Equal(t, c.want != "" && c.want[0] != 'a', env[names.EnvCUDAOrder] == names.CUDAOrderByBus)
			require.NotRegexp(t, `^\d`, env[names.EnvNvidiaDevices])
		})
	}
}

func TestSharesAreOfTheUsableMemory(t *testing.T) {
	s := inRacks(t, 1, func(job *api.Job) {
		job.TaskGroups[0].Tasks[0] = jobtest.Task("t", 500, 500)
		job.TaskGroups[0].Tasks[0].Driver = "docker"
	})
	s.placeOn("g", "a0+a1")
	s.settle()
	require.Equal(t, "450,450", s.roster(s.Members(), "g").Members[0].Env["t"][names.EnvGPUMemory])
}

func TestAGapInANodesIndexesMakesOrdinalsUnreliable(t *testing.T) {
	task := &api.Task{Driver: "raw_exec"}
	require.False(t, OrdinalsUnreliable(task, &nomad.Node{GPUs: []nomad.GPU{{Index: 0}, {Index: 1}}}))
	require.True(t, OrdinalsUnreliable(task, &nomad.Node{GPUs: []nomad.GPU{{Index: 0}, {Index: 2}}}))
	require.True(t, OrdinalsUnreliable(task, &nomad.Node{GPUs: []nomad.GPU{{Index: 0}}, OtherDevices: []string{"nvidia/gpu/NVIDIA A100 MIG 1g.5gb"}}))
}

func TestALimitedContainerIsToldTheSizeOfItsPool(t *testing.T) {
	for hardLimit, want := range map[string]string{"": "", "too old": "0.2500", "ok": "0.5000"} {
		s := inRacks(t, 1, func(job *api.Job) {
			task := jobtest.Task("t", 500)
			task.Driver, task.Env, job.TaskGroups[0].Tasks[0] = "docker", map[string]string{"TF_FORCE_GPU_ALLOW_GROWTH": "false"}, task
		})
		s.Nodes["a"].Attributes = map[string]string{names.NodeAttrContainers: strconv.FormatBool(hardLimit != ""), names.NodeAttrHardLimit: hardLimit}
		s.placeOn("g", "a0")
		s.settle()
		env := s.roster(s.Members(), "g").Members[0].Env["t"]
		require.Equal(t, want, env["XLA_PYTHON_CLIENT_MEM_FRACTION"])
		require.Equal(t, hardLimit == "ok", env["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false")
		require.NotContains(t, env, "TF_FORCE_GPU_ALLOW_GROWTH", "the job's own setting stands")
	}
}
