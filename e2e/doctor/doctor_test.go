// Package doctor_test breaks real clusters in each way that "gangctl doctor" knows.
package doctor_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
	"caravan/internal/version"
)

type finding struct {
	Level, Check, Message, Fix string
	Nodes                      []string
}

func examine(t *testing.T, c *harness.Cluster, program string) (found []finding, status int) {
	t.Helper()
	result := c.Try(c.Command(program, "doctor", "-json"))
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &found), result.Stderr)
	return found, result.Code
}

// expect waits for findings whose Message and Fix contain the wanted ones.
func expect(t *testing.T, c *harness.Cluster, program string, wanted ...finding) (found []finding) {
	t.Helper()
	c.Poll("the findings", func() error {
		var status int
		found, status = examine(t, c, program)
		require.Equal(t, slices.ContainsFunc(found, func(f finding) bool { return f.Level == "error" }), status == 1)
		for _, want := range wanted {
			if !slices.ContainsFunc(found, want.describes) {
				return fmt.Errorf("no %+v in %+v", want, found)
			}
		}
		return nil
	})
	return found
}

func (want finding) describes(f finding) bool {
	return f.Level == want.Level && strings.Contains(f.Message, want.Message) && strings.Contains(f.Fix, want.Fix) &&
		(want.Nodes == nil || slices.Equal(slices.Sorted(slices.Values(f.Nodes)), want.Nodes))
}

func on(level, message, fix string, nodes ...string) finding {
	return finding{Level: level, Message: message, Fix: fix, Nodes: nodes}
}

func build(t *testing.T, name string, args ...string) string {
	t.Helper()
	program := filepath.Join(harness.TempDir(t), name)
	cmd := exec.Command("go", append([]string{"build", "-o", program}, args...)...)
	cmd.Dir = harness.Path()
	if name == "gangctl" {
		cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0") // As the makefile does, to share its cache.
	}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	return program
}

func TestBrokenNodes(t *testing.T) {
	t.Parallel()
	programs := harness.Programs(t)
	gpus := gputest.GPUs(t.Name(), 1)
	library := fmt.Sprintf("nvml_library = %q", gputest.New(t, gpus).Library())
	const noLibrary = `nvml_library = "/no/such/libnvidia-ml.so.1"`
	c := harness.Start(t, harness.Options{NoController: true, Nodes: []harness.NodeSpec{
		{GPUs: 1, NoDriver: true, Plugins: []string{programs.DriverPlugin}, Drivers: []string{names.Driver}, AgentConfig: `plugin "caravan" {}`},
		{DeviceConfig: noLibrary, DriverConfig: noLibrary},
		{DriverConfig: library},
		{DeviceConfig: library, DriverConfig: library + "\nmemory_guard = \"warn\"", Env: []string{"WHOLE_GPU=" + gpus[0].UUID},
			Plugins: []string{build(t, "nomad-device-nvidia", "./e2e/doctor/testdata/wholegpus")}, AgentConfig: `plugin "nomad-device-nvidia" {}`},
		{DeviceConfig: library, NoDriver: true, Drivers: []string{names.Driver}, AgentConfig: `plugin "nomad-driver-caravan" {}`},
	}})
	c.Must(c.Command(programs.DevicePlugin, "fail", "-dir", filepath.Join(c.Node(1).Dir, "data"), "-cause", "fell off the bus", "0"))

	expect(t, c, "gangctl",
		on("ok", "ACLs are off", ""),
		on("error", "No controller leads", "gangctl agent"),
		on("warning", "fell off the bus", "nomad-device-caravan clear", "node-1"),
		on("error", "NVML was not found", "nvidia-smi", "node-2"),
		on("error", "has no block for it", `add plugin "nomad-device-caravan"`, "node-3"),
		on("error", "offered twice, by NVIDIA's plugin", "ignored_gpu_ids", "node-4"),
		on("error", "offered twice, by the clients", "one Nomad client", "node-4", "node-5"),
		on("warning", "only reported", `memory_guard = "kill"`, "node-4"),
		on("warning", "not isolated", `isolation = "required"`, "node-4"),
		on("error", "found no such program", filepath.Join(c.Node(5).Dir, "plugins"), "node-5"))
	// Before 1.10 Nomad loads a plugin that has no block, so the label does no such harm.
	withDriver := []string{"node-1", "node-2", "node-3", "node-4"}
	if !c.NomadBefore("1.10.0") {
		withDriver = withDriver[1:]
		expect(t, c, "gangctl", on("error", `wrong label, "caravan"`, `plugin "nomad-driver-caravan"`, "node-1"))
	}

	source := c.WriteFile("version.go", "package version\n\nconst Number = \"99.0.0\"\n")
	overlay := c.WriteFile("overlay.json", fmt.Sprintf(`{"Replace": {%q: %q}}`, harness.Path("internal/version/version.go"), source))
	expect(t, c, build(t, "gangctl", "-overlay", overlay, "./gangctl"),
		on("warning", "The driver has version "+version.Number+", and this gangctl 99.0.0", "one release", withDriver...),
		on("warning", "The device plugin has version "+version.Number, "one release", "node-1", "node-4", "node-5"))
}

func TestProxy(t *testing.T) {
	t.Parallel()
	const greedy = "proxy {\n source_addresses = [\"127.0.0.1\"]\n max_connections = 150\n}"
	c := harness.Start(t, harness.Options{
		ACL: true, Proxy: true, Nodes: harness.Nodes(1, 1), ServerConfig: "limits { http_max_conns_per_client = 200 }",
	})
	for _, view := range []*harness.Cluster{c, c.Direct(), c.WithEnv("NOMAD_TOKEN=" + c.ControllerToken)} {
		for _, f := range expect(t, view, "gangctl", on("ok", "The proxy at "+c.Controller().ProxyAddress, ""), on("ok", "GPUs: 1", "")) {
			require.NotEqual(t, "error", f.Level, f.Message)
		}
	}

	harness.Stop(c.Controller())
	c.AddController(harness.ControllerSpec{Config: greedy})
	for _, view := range []*harness.Cluster{c, c.Direct()} {
		expect(t, view, "gangctl", on("error", "Nomad's limit of 200", "max_connections to 140"), on("warning", "only 142", "source_addresses"))
	}
	expect(t, c.WithEnv("NOMAD_TOKEN="+c.ControllerToken), "gangctl", on("error", "default limit of 100", "agent read"))
}

func TestSoundClusterAndTokens(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{ACL: true, Nodes: harness.Nodes(1, 2)})
	c.Nomad("namespace", "apply", "team")
	as := func(token string) *harness.Cluster {
		return c.WithEnv("NOMAD_TOKEN="+token, "CARAVAN_ADDR="+c.Controller().Address)
	}

	for _, f := range expect(t, as(c.ControllerToken), "gangctl",
		on("ok", "has the rights", ""), on("ok", "controller leads", ""), on("ok", "version "+version.Number, ""), on("ok", "GPUs: 2", ""),
		on("warning", "limits are not enforced", "memory_guard", "node-1"),
	) {
		require.NotEqual(t, "error", f.Level, f.Message)
		require.False(t, f.Check == "token" && f.Level != "ok", f.Message)
	}
	require.Contains(t, c.Gangctl("doctor"), "Errors: 0.")
	require.NotContains(t, c.Nomad("var", "list", "-namespace", "*")+c.Nomad("job", "status", "-namespace", "*"), "probe")

	reader := c.Token("reader", `namespace "*" { policy = "read" }`+"\n"+`node { policy = "read" }`)
	found := expect(t, as(reader), "gangctl",
		on("error", "submit-job in namespace default, team", "controller-policy.hcl"),
		on("error", "write on the variables caravan/*", ""),
		on("error", "destroy on the variables nomad/jobs/*/gang-gate", ""),
		on("error", "operator read", ""),
		on("error", "lacks alloc-lifecycle", ""))
	require.False(t, slices.ContainsFunc(found, on("error", "read-job", "").describes))
	for _, token := range []string{"", "00000000-0000-0000-0000-00000000dead"} {
		expect(t, as(token), "gangctl", on("error", "missing, unknown or expired", "NOMAD_TOKEN"))
	}

	// These four add up to what the controller needs of submit-job, and no three do.
	parts := []string{`"register-job"`, `"plan-job"`, `"revert-job"`, `"purge-job"`}
	for i := range len(parts) + 1 {
		granted := slices.Concat(parts[:i], parts[min(i+1, len(parts)):])
		if regexp.MustCompile(`^Nomad v1\.(\d|10)\.`).MatchString(c.Nomad("version")) {
			break // It knows none of them.
		}
		token := c.Token(fmt.Sprint("parts", i), `namespace "*" { capabilities = ["read-job", `+strings.Join(granted, ", ")+`] }`)
		found, _ := examine(t, as(token), "gangctl")
		require.Equal(t, i < len(parts), slices.ContainsFunc(found, on("error", "submit-job", "").describes), granted)
	}

	c.Nomad("namespace", "apply", c.WriteFile("docker.hcl", "name = \"docker\"\ncapabilities {\n enabled_task_drivers = [\"docker\"]\n}"))
	c.Nomad("namespace", "apply", c.WriteFile("barred.hcl", "name = \"barred\"\ncapabilities {\n disabled_task_drivers = [\"caravan\"]\n}"))
	c.Nomad("operator", "scheduler", "set-config", "-reject-job-registration=true")
	c.Nomad("var", "put", "-force", "caravan/workload", `json={"version": 99}`)
	expect(t, as(c.ControllerToken), "gangctl",
		on("ok", "has the rights", ""),
		on("warning", "namespace barred, docker, which forbids the driver", "enabled_task_drivers"),
		on("error", "reject_job_registration is on", "set-config"),
		on("warning", "caravan/workload can't be read", "one release"))

	c.Controller().Kill()
	expect(t, c, "gangctl", finding{Level: "error", Message: "controller", Fix: "gangctl agent"})
	harness.Stop(c.Servers[0])
	expect(t, c.WithEnv("NOMAD_ADDR="+c.Node(1).Address), "gangctl", on("error", "have no leader", "majority"))
	expect(t, c, "gangctl", on("error", "doesn't answer", "NOMAD_ADDR"))
}
