package fit_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
)

// plainPool has a twin of each node of the default pool, whose GPUs are offered as NVIDIA's plugin does.
const plainPool = "plain"

// twins is a cluster on which Nomad alone and Caravan can be asked about the same GPUs.
type twins struct {
	*harness.Cluster
	// mixed has two H100s, two A100s and a T4, and alike has three A100s.
	mixed, alike []gputest.GPU
}

func gpusOf(seed string, models ...string) []gputest.GPU {
	gpus := gputest.GPUs(seed, len(models))
	for i, model := range models {
		gpus[i].Model, gpus[i].MemoryMiB = model, map[string]int{"H100": 81920, "A100": 40960, "Tesla T4": 15360}[model]
	}
	return gpus
}

func startTwins(t *testing.T) twins {
	program := filepath.Join(harness.TempDir(t), "bymodel")
	output, err := exec.Command("go", "build", "-o", program, "./testdata/bymodel").CombinedOutput()
	require.NoError(t, err, string(output))

	w := twins{mixed: gpusOf("mixed", "H100", "A100", "H100", "A100", "Tesla T4"), alike: gpusOf("alike", "A100", "A100", "A100")}
	var nodes []harness.NodeSpec
	for _, gpus := range [][]gputest.GPU{w.mixed, w.alike} {
		list, err := json.Marshal(gpus)
		require.NoError(t, err)
		library := fmt.Sprintf("nvml_library = %q", gputest.New(t, gpus).Library())
		nodes = append(nodes,
			harness.NodeSpec{DeviceConfig: library, DriverConfig: library},
			harness.NodeSpec{Pool: plainPool, Plugins: []string{program}, AgentConfig: `plugin "bymodel" {}`, Env: []string{"GPUS=" + string(list)}})
	}
	w.Cluster = harness.Start(t, harness.Options{Nodes: nodes})
	all := len(w.mixed) + len(w.alike)
	w.Eventually("both plugins' GPUs", func() bool {
		job := gpuJob{members: all, main: block("nvidia/gpu", 1)}
		return w.nomadPlaces(t, job) && w.plan(t, job).Verdict == "start"
	})
	return w
}

// gpuJob has a main task, and one more if hook is set. main and side are their device blocks.
type gpuJob struct {
	members          int
	main, hook, side string
}

func (j gpuJob) hcl(id, header string) string {
	task := func(name, lifecycle, devices string) string {
		return fmt.Sprintf("task %q {\n driver = \"raw_exec\"\n config { command = \"/bin/true\" }\n %s\n resources {\n memory = 32\n %s\n }\n}\n",
			name, lifecycle, devices)
	}
	tasks := task("main", "", j.main)
	if j.hook != "" {
		tasks += task("side", fmt.Sprintf("lifecycle { hook = %q }", j.hook), j.side)
	}
	return fmt.Sprintf("job %q {\n type = \"batch\"\n %s\n group \"g\" {\n count = %d\n %s }\n}", id, header, max(j.members, 1), tasks)
}

func (j gpuJob) plain(id string) string { return j.hcl(id, fmt.Sprintf("node_pool = %q", plainPool)) }

func (j gpuJob) held(id string) string {
	return j.hcl(id, rule("constraint", "${meta.gang_admitted}", "is_set", ""))
}

func block(label string, count int, rules ...string) string {
	return fmt.Sprintf("device %q {\n count = %d\n %s\n}\n", label, count, strings.Join(rules, "\n"))
}

func rule(kind, left, operator, right string) string {
	return fmt.Sprintf("%s {\n attribute = %q\n operator = %q\n value = %q\n}", kind, left, operator, right)
}

type plan struct {
	Verdict, Reason string
	Members         []harness.Member
}

func (w twins) plan(t *testing.T, job gpuJob) (p plan) {
	require.NoError(t, json.Unmarshal([]byte(w.Gangctl("plan", "-json", w.WriteFile("job.hcl", job.held("asked")))), &p))
	return p
}

func (w twins) nomadPlaces(t *testing.T, job gpuJob) bool {
	parsed, err := w.API.Jobs().ParseHCL(job.plain("asked"), true)
	require.NoError(t, err, job.plain("asked"))
	answer, _, err := w.API.Jobs().Plan(parsed, false, nil)
	require.NoError(t, err, job.plain("asked"))
	return len(answer.FailedTGAllocs) == 0
}

// run runs a job of one member with the hold and without, and returns the UUIDs that each task got.
func (w twins) run(id string, job gpuJob) (ours, theirs map[string][]string) {
	w.Submit(job.held(id))
	w.Submit(job.plain(id + "-plain"))
	booked := func(id string) map[string][]string {
		uuids := map[string][]string{}
		for name, task := range w.Alloc(w.WaitAllocs(id, 1, api.AllocClientStatusComplete)[0].ID).AllocatedResources.Tasks {
			for _, device := range task.Devices {
				if device.Type == "gpu" {
					uuids[name] = append(uuids[name], device.DeviceIDs...)
				} else {
					uuids[name] = append(uuids[name], device.Name)
				}
			}
			slices.Sort(uuids[name])
		}
		return uuids
	}
	return booked(id), booked(id + "-plain")
}

func uuidList(gpus ...gputest.GPU) string {
	var uuids []string
	for _, gpu := range gpus {
		uuids = append(uuids, gpu.UUID)
	}
	return strings.Join(uuids, ",")
}

// deviceRules returns the attribute, the operator and the value of each constraint that is compared.
func (w twins) deviceRules() [][3]string {
	const ids = "${device.ids}"
	h0, a0, h1, t4 := w.mixed[0], w.mixed[1], w.mixed[2], w.mixed[4]
	rules := [][3]string{
		{ids, "=", t4.UUID}, {ids, "=", uuidList(h0, h1)}, {ids, "regexp", h0.UUID + "|" + h1.UUID}, {ids, "is_set", ""}, {ids, "is_not_set", ""},
		{ids, "version", ">= 1.0.0"}, {ids, ">=", h1.UUID}, {ids, "<", w.alike[2].UUID}, {ids, ">", "GPU-"},
		{"${device.type}", "=", "gpu"}, {"${device.type}", "!=", "gpu"}, {"${device.vendor}", "=", "nvidia"}, {"${device.vendor}", "!=", "nvidia"},
		{"${device.model}", "=", "Tesla T4"}, {"${device.model}", "!=", "A100"}, {"${device.model}", "regexp", "^[HT]"}, {"${device.model}", ">", "B"},
		{"${device.model}", "set_contains_any", "H100, Tesla T4"}, {"H100,A100", "set_contains", "${device.model}"},
		{"${device.attr.driver_version}", "version", ">= 535.104"}, {"${device.attr.driver_version}", "semver", "< 535.0.0"},
		{"${device.attr.driver_version}", ">=", "535.104.05"}, {"${device.attr.driver_version}", ">=", "535"},
		{"${device.attr.nothing}", "!=", "x"}, {"${device.nothing}", "is_set", ""},
	}
	for _, size := range []string{"40 GiB", "42GB", "42.95 GB", "41943040KiB", "40000000 kB", "40 gB", "40 Gb", "40000", "40 W"} {
		rules = append(rules, [3]string{"${device.attr.memory}", ">", size}, [3]string{size, ">=", "${device.attr.memory}"})
	}
	for _, list := range []string{h0.UUID, uuidList(h0, h1), uuidList(h0, a0), uuidList(w.alike[:2]...), uuidList(h0, w.alike[0]), uuidList(w.alike...)} {
		for _, operator := range []string{"set_contains", "set_contains_all", "set_contains_any", "!="} {
			rules = append(rules, [3]string{ids, operator, list})
		}
		rules = append(rules, [3]string{list, "set_contains", ids})
	}
	return rules
}

func TestAConvertedBlockMeansWhatItDoesUnderNvidiasPlugin(t *testing.T) {
	t.Parallel()
	w := startTwins(t)

	t.Run("Nomad places the same jobs, and accepts the GPUs that we choose", func(t *testing.T) {
		g, outcomes := generator{rand.New(rand.NewPCG(3, 4))}, map[bool]int{}
		rules := w.deviceRules()
		if w.NomadBefore("1.11.1") {
			// Such a Nomad places a task even where a rule on IDs leaves it too few GPUs, so it can't be the judge of those.
			rules = slices.DeleteFunc(rules, func(r [3]string) bool { return slices.Contains(r[:], "${device.ids}") })
		}
		for _, r := range slices.Repeat(rules, 2) {
			label := g.pick("nvidia/gpu", "nvidia/gpu", "nvidia/gpu", "gpu", g.pick("nvidia/gpu/H100", "nvidia/gpu/A100", "/gpu/Tesla T4"))
			count, constraint := []int{1, 1, 2, 2, 3}[g.IntN(5)], rule("constraint", r[0], r[1], r[2])
			job := gpuJob{main: block(label, count, constraint), hook: g.sometimes(5, "prestart", "poststop"), side: block(label, 1, constraint)}
			if count == 1 {
				job.members = 1 + g.IntN(3)
			}
			places, ours := w.nomadPlaces(t, job), w.plan(t, job)
			require.Equal(t, places, ours.Verdict == "start", "%s\n%s", ours.Reason, job.held("asked"))
			outcomes[places]++
			if places && job.hook == "" {
				var uuids []string
				for _, gpu := range ours.Members[0].GPUs {
					uuids = append(uuids, gpu.UUID)
				}
				chosen := rule("constraint", "${device.ids}", "set_contains", strings.Join(uuids, ","))
				require.True(t, w.nomadPlaces(t, gpuJob{main: block(label, count, constraint, chosen)}), "%v\n%s", uuids, job.held("asked"))
			}
		}
		require.Greater(t, min(outcomes[true], outcomes[false]), len(rules)*3/7, outcomes)
	})

	t.Run("a UUID after = names its GPU, which Nomad finds only if it is alone", func(t *testing.T) {
		job := gpuJob{main: block("nvidia/gpu", 1, rule("constraint", "${device.ids}", "=", w.alike[1].UUID))}
		require.False(t, w.nomadPlaces(t, job))
		require.Equal(t, w.alike[1].UUID, w.plan(t, job).Members[0].GPUs[0].UUID)
	})

	t.Run("a reason names what excludes the GPUs", func(t *testing.T) {
		for want, devices := range map[string]string{
			"2 with GPUs excluded by the constraint ${device.attr.memory} > 80 GiB": block("nvidia/gpu", 1,
				rule("constraint", "${device.type}", "=", "gpu"), rule("constraint", "${device.attr.memory}", ">", "80 GiB")),
			"2 with GPUs excluded by the constraint ${device.model} = Tesla T4": block("nvidia/gpu", 2, rule("constraint", "${device.model}", "=", "Tesla T4")),
			`2 without a GPU named "B200"`:                                      block("nvidia/gpu/B200", 1),
			"1 without 4 GPUs of one model":                                     block("nvidia/gpu", 4),
		} {
			require.Contains(t, w.plan(t, gpuJob{main: devices}).Reason, want)
		}
	})

	t.Run("an affinity chooses the model while there is room on it", func(t *testing.T) {
		for _, model := range []string{"H100", "A100", "Tesla T4"} {
			likes := rule("affinity", "${device.model}", "=", model)
			got := w.plan(t, gpuJob{main: block("nvidia/gpu", 1, likes)}).Members[0].GPUs[0].UUID
			all := slices.Concat(w.mixed, w.alike)
			require.Equal(t, model, all[slices.IndexFunc(all, func(gpu gputest.GPU) bool { return gpu.UUID == got })].Model)
			require.Equal(t, "start", w.plan(t, gpuJob{members: len(all), main: block("nvidia/gpu", 1, likes)}).Verdict)
		}
	})

	t.Run("two UUIDs run on those two", func(t *testing.T) {
		ours, theirs := w.run("two", gpuJob{main: block("nvidia/gpu", 2, rule("constraint", "${device.ids}", "set_contains", uuidList(w.alike[1:]...)))})
		require.Equal(t, []string{w.alike[1].UUID, w.alike[2].UUID}, theirs["main"])
		require.Equal(t, theirs, ours)
	})

	t.Run("a prestart task has GPUs of its own", func(t *testing.T) {
		h100 := block("nvidia/gpu/H100", 1)
		ours, theirs := w.run("prestart", gpuJob{main: h100, hook: "prestart", side: h100})
		for _, got := range []map[string][]string{ours, theirs} {
			require.ElementsMatch(t, []string{w.mixed[0].UUID, w.mixed[2].UUID}, slices.Concat(got["main"], got["side"]))
		}
		require.Len(t, w.WaitState("prestart", "succeeded").Members[0].GPUs, 2)
	})
}
