//go:build docker

package docker_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/containers"
	"caravan/e2e/harness"
	"caravan/internal/names"
)

const prestart = `lifecycle { hook = "prestart" }`

// checkMember asserts that NVIDIA's runtime was asked once, for exactly the member's GPUs, and that
// the container saw those. It returns the container's report.
func checkMember(r containers.Rig, member harness.Member, wantMilli ...int) containers.Report {
	r.T().Helper()
	report := r.WaitReport(member.AllocID, "main")
	r.CheckGPUs(member, report, wantMilli...)
	assert.Equal(r.T(), []string{strings.Join(containers.UUIDs(member), ",")}, requests(r, member.AllocID, "main"))
	return report
}

func testShare(t *testing.T, r containers.Rig) {
	// Neither the image's "all" nor the task's may win.
	task := containers.Task{Milli: 250, Script: containers.Idle, InTask: `env { NVIDIA_VISIBLE_DEVICES = "all" }`}
	member := r.Launch(containers.Job{Name: "share", Main: task})[0]
	assert.Equal(t, "20000", checkMember(r, member, 250)[names.EnvGPUMemory])
}

func testTwoGPUs(t *testing.T, r containers.Rig) {
	member := r.Launch(containers.Job{Name: "two", Main: containers.Task{Milli: 2000, Script: containers.Idle}})[0]
	assert.Equal(t, "80000,80000", checkMember(r, member, 1000, 1000)[names.EnvGPUMemory])
}

func testOrdinals(t *testing.T, r containers.Rig) {
	// The jobs run side by side, so that a container's numbers differ from the node's.
	for _, job := range []containers.Job{
		{Name: "gang", Members: 2, Main: containers.Task{Milli: 2000}},
		{Name: "lone", Main: containers.Task{Milli: 2000}},
		{Name: "part", Main: containers.Task{Milli: 500}},
	} {
		job.InMeta, job.Main.Script = `gang_gpu_ids = "ordinals"`, containers.Idle
		for _, member := range r.Launch(job) {
			report, uuids := r.WaitReport(member.AllocID, "main"), containers.UUIDs(member)
			assert.Equal(t, map[int]string{2000: "0,1", 500: "0"}[job.Main.Milli], report[names.EnvCUDADevices], job.Name)
			assert.Equal(t, names.CUDAOrderByBus, report[names.EnvCUDAOrder], job.Name)
			assert.Equal(t, []string{strings.Join(uuids, ",")}, requests(r, member.AllocID, "main"), job.Name)
			r.CheckNodes(report, uuids)
		}
	}
}

func testNvidiaJobspec(t *testing.T, r containers.Rig) {
	gpus := containers.GPUs
	r.Gangctl("run", "-var", "image="+containers.Image, "-var", "ids="+gpus[2].UUID+","+gpus[5].UUID,
		harness.Path("e2e", "docker", "testdata", "nvidia.nomad.hcl"))
	member := r.WaitState("nvidia", "running").Members[0]
	address := checkMember(r, member, 1000, 1000)["NOMAD_HOST_ADDR_http"]
	assert.Equal(t, []string{gpus[2].UUID, gpus[5].UUID}, containers.UUIDs(member))
	r.Eventually("the job's own port to be published beside the gang's", func() bool {
		page, _ := exec.Command("busybox", "wget", "-q", "-Y", "off", "-O", "-", "http://"+address).Output() // A failure leaves it empty.
		return string(page) == "served\n"
	})
}

// On many nodes NVIDIA's runtime is Docker's default, so that it gets every container.
func testTasksWithoutGPUs(t *testing.T, r containers.Rig) {
	const nvidia = `runtime = "nvidia"`
	others := map[string]containers.Task{
		"plain":     {},
		"beside":    {InConfig: nvidia},
		"before":    {InConfig: nvidia, InTask: prestart},
		"asksfirst": {InConfig: nvidia, InTask: prestart + "\nenv { NVIDIA_VISIBLE_DEVICES = \"all\" }"},
		"after":     {InConfig: nvidia, InTask: `lifecycle { hook = "poststop" }`},
	}
	r.SubmitJob(containers.Job{Name: "without", Main: containers.Task{Milli: 1000}, Others: others})
	member := r.WaitState("without", "succeeded").Members[0]
	checkMember(r, member, 1000)
	for name, task := range others {
		assert.Empty(t, r.WaitReport(member.AllocID, name)["NODES"], name)
		if task.InConfig == nvidia {
			assert.Equal(t, []string{""}, requests(r, member.AllocID, name), name)
		} else {
			assert.Empty(t, requests(r, member.AllocID, name), "it must run under runc")
		}
	}
}

func testPrestartWithGPU(t *testing.T, r containers.Rig) {
	members := r.Launch(containers.Job{
		Name: "prestart", Members: 2, Main: containers.Task{Script: "cat /alloc/data/model" + containers.Idle},
		Others: map[string]containers.Task{"fetch": {Milli: 1000, InTask: prestart, Script: "sleep 2; echo fetched >/alloc/data/model"}},
	})
	for _, member := range members {
		require.Len(t, member.GPUs, 1)
		r.CheckGPUs(member, r.WaitReport(member.AllocID, "fetch"), 1000)
		r.WaitStdout(member.AllocID, "main", "\nfetched\n")
		r.CheckNodes(r.WaitReport(member.AllocID, "main"), nil)
	}
}
