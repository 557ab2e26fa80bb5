package submit

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/jobspec"
)

// printJob runs gangctl submit -print, with a server that answers nothing in place of a cluster.
func printJob(t *testing.T, args ...string) (jobspec, complaint string) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	t.Setenv("NOMAD_ADDR", server.URL)
	t.Setenv("CARAVAN_ADDR", server.URL)
	var out, errOut strings.Builder
	status := Command().Run(t.Context(), cli.Streams{Out: &out, Err: &errOut}, append([]string{"-print"}, args...))
	assert.Equal(t, status != 0, out.Len() == 0)
	return out.String(), errOut.String()
}

func TestRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"mac.sh": "#!/bin/sh\rtrue\r", "wide.sh": "\xff\xfe#\x00!\x00", "empty.sh": "\n", "a$b": "x",
		"large": strings.Repeat("x", maxFiles+1), "half": strings.Repeat("x", maxFiles/2+1), "other": strings.Repeat("x", maxFiles/2),
	} {
		require.NoError(t, os.WriteFile(name, []byte(content), 0o644))
	}
	for flags, cause := range map[string]string{
		"-n 0": "1 or more", "-N -1": "1 or more", "-n 50001": "an array has at most 50000", "-gang -n 2049": "a gang has at most 2048",
		"-gpus 1.5": "one GPU", "-gpus 0.0005": "0.001", "-gpus 1e-20": "0.001", "-gpus -1": "fraction", "-gpus NaN": "fraction",
		"-gpus 0,5": "fraction", "-gpus 65": "up to 64", "-gpu-memory 10": "unit", "-gpu-memory 1,5GiB": "unit",
		"-gpus 0.5 -gpu-memory 1GiB": "keep one", "-gpu-model A100": "needs -gpus", "-memory 16": "a bare number is MiB",
		"-cpus 1 -cpu 1": "not both", "-priority 101": "1 to 100", "-walltime 90": "90s", "-warn 5m": "SIGUSR1@5m",
		"-n 2 -framework mpi": "needs -gang", "-framework keras": "pytorch", "-n 2 -topology rack": "needs -gang",
		"-gang -max-parallel 2": "for arrays", "-steps -framework ray": "Ray", "-after-any=": "empty", "-after-any a,,b": "empty",
		"-env 1=2": "digit", "-env CARAVAN_NEVER_SET": "isn't set", "-name ${x}": "${", "-output %q": "%j", "-output a%": "%j",
		"-output logs/": "name a file", "-image i -output /o": "-volume", "-image i -volume v:/o:ro -output /o/x": "-volume",
		"-volume /a:/b": "host volume", "-volume v:/b:z": "host volume", "-unveil /opt": "rx:/opt", "-image-driver podman": "needs -image",
		"-array 1,2 -n 2": "none of -n", "-array 1 -gang": "none of -n", "-array 5-1": "backwards", "-array 1 -array 0-3": "twice", "-array=": "4,17",
		"-array 0-50000": "at most 50000", "-array 3 -framework mpi": "needs -gang", "-user a/b": "Unix user", "-user=": "empty",
		"-port 8888": "takes no number", "-port -env PORT=1": "sets PORT",
		"-no-entrypoint":          "needs -image",
		"-steps -warn SIGTERM@1m": "another signal", "-framework mpi -warn SIGURG@1m": "another signal",
		"-checkpoint 2m": "-checkpoint takes a signal", "-steps -checkpoint SIGTERM@1m": "another signal", "-kill-signal 15": "SIGTERM",
		"-kill-timeout 30": "90s", "-kill-timeout 0": "90s", "-walltime 00:00:00": "02:00:00",
		"-gpus all": "needs -exclusive", "-gpus all -exclusive": "needs to know the nodes", "-n 2 -rank-order topology": "needs -gang",
		"-n 2 -ipc shared": "needs -gang", "-ipc host": "private, shared", "-gpu-ids ordinals": "need -gpus", "-distinct-gpus=maybe": "true or false",
		"-script mac.sh": "carriage returns", "-script wide.sh": "UTF-8", "-script empty.sh": "empty",
		"-script missing": "no such file", "-file .": "directory", "-file a$b": "rename", "-file large": "256 KiB",
		"-file half -file other": "limit is 262144", "-file mac.sh -file ./mac.sh": "two files", "-file mac.sh -workdir /": "-workdir",
		strings.Repeat("x", maxWord+1): "limit is 131071", strings.Repeat(strings.Repeat("x", 1023)+" ", 513): "limit is 524288",
	} {
		_, complaint := printJob(t, append(strings.Fields(flags), "true")...)
		assert.Contains(t, complaint, cause, "%.40s", flags)
	}
	_, complaint := printJob(t, "-gpus", "1")
	assert.Contains(t, complaint, "give a command")
}

func TestJobspec(t *testing.T) {
	t.Setenv("FROM_HERE", "value")
	python := filepath.Join(t.TempDir(), "train.py")
	require.NoError(t, os.WriteFile(python, []byte("\ufeffprint()\r\n"), 0o644))
	for flags, want := range map[string]string{
		"-image i -no-entrypoint p a":                   `config { image = "i" entrypoint = [ "p", ] args = [ "a", ]`,
		"-n 3 -max-parallel 2 -retries 0 p":             `meta { gang_max_parallel = "2" gang_max_restarts = "0" gang_mode = "independent" }`,
		"-gang -n 2 -topology rack -queue q p":          `meta { gang_queue = "q" gang_topology_required = "rack" }`,
		"-exclusive -topology-preferred row p":          `meta { gang_exclusive = "true" gang_topology_preferred = "row" }`,
		"-walltime 2d -warn SIGUSR1@10:00 p":            `meta { gang_walltime = "2d" gang_warn = "SIGUSR1@10:00" }`,
		"-gang -n 2 -rank-order topology -ipc shared p": `meta { gang_ipc = "shared" gang_rank_order = "topology" }`,
		"-gpus 0.01 -gpu-ids ordinals -distinct-gpus p": `meta { gang_distinct_gpus = "true" gang_gpu_ids = "ordinals" }`,
		"-gpus 0.01 -distinct-gpus=0 p":                 `meta { gang_distinct_gpus = "false" }`,
		"-gpus all -gpus 2 -memory 2G p":                `memory = 2048 device "nvidia/milligpu" { count = 2000 }`,
		"-array 4,17 -array 0-99:10 p":                  `meta { gang_array = "4,17,0-99:10" gang_mode = "independent" } group "main" { count = 12`,
		"-array 7 -image i p":                           `command = "p" shm_size = 1073741824 } resources {`,
		"-user alice p":                                 `driver = "caravan" user = "alice"`,
		"-port p":                                       `network { port "http" { } }`,
		"-port -image i p":                              `ports = [ "http", ]`,
		"-image i bash -c p":                            `command = "bash"`,
		"-image i bash -elc p":                          "BASH_ENV",
		"-checkpoint SIGUSR1@2m p":                      `meta { gang_checkpoint = "SIGUSR1@2m" }`,
		"-kill-signal term -kill-timeout 0:30 p":        `kill_signal = "SIGTERM" kill_timeout = "30s"`,
		"-gpus 0.007 -memory 1.5G p":                    `memory = 1536 device "nvidia/milligpu" { count = 7 }`,
		"-gang -cpus 4 -env FROM_HERE p":                `env { CARAVAN_CPUS = "4" FROM_HERE = "value" } resources { cores = 4`,
		"-gang -n 8 -framework mpi python x":            `"exec", "gangctl", "member", "mpi", "--", "python", "x", ]`,
		"-steps -framework mpi p":                       `"exec", "gangctl", "member", "serve", "--", "p", ]`,
		"-gang -n 2 -image i p a":                       `"docker" config { image = "i" command = "p" args = [ "a", ] network_mode = "host" shm_size = 1073741824 }`,
		"-image i -image-driver podman -gpus 0.01 p":    `driver = "podman" config { image = "i" command = "p" devices = [ "nvidia.com/gpu=all", ] }`,
		"-image i -volume v:/o:rw -output /o/%r p":      `volume_mount { volume = "volume0" destination = "/o" read_only = false }`,
		"-namespace team -unveil rx:/opt /bin/p":        `name = "p" type = "batch" namespace = "team"`,
		"-name windows -script " + python:               `data = "print()\n"`,
		"-script " + python:                             `exec python3 \"$NOMAD_TASK_DIR\"/train.py`,
	} {
		jobspec, complaint := printJob(t, strings.Fields(flags)...)
		require.Empty(t, complaint, flags)
		_, diagnostics := hclsyntax.ParseConfig([]byte(jobspec), "", hcl.InitialPos)
		assert.Empty(t, diagnostics, flags)
		assert.Contains(t, strings.Join(strings.Fields(jobspec), " "), want, flags)
	}
}

func TestALongKillTimeoutGetsAWarning(t *testing.T) {
	jobspec, complaint := printJob(t, "-kill-timeout", "2m", "true")
	assert.Contains(t, jobspec, `"2m0s"`)
	assert.Regexp(t, "^Warning: .*max_kill_timeout, which is 30s", complaint)
}

func TestAScriptForSlurmGetsAWarning(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("job.sh", []byte("#!/bin/sh\n\n#SBATCH --gres=gpu:2\n"), 0o644))
	require.NoError(t, os.WriteFile("plain.sh", []byte("#!/bin/sh\necho '#SBATCH'\n"), 0o644))
	for _, flags := range []string{"-script job.sh", "./job.sh", "bash job.sh", "-file job.sh sh -e job.sh"} {
		_, complaint := printJob(t, strings.Fields(flags)...)
		assert.Regexp(t, "^Warning: job.sh has #SBATCH on line 3, .*gangctl slurm sbatch\n$", complaint)
	}
	_, complaint := printJob(t, "-script", "plain.sh")
	assert.Empty(t, complaint)
}

func TestChoicesComplete(t *testing.T) {
	for line, want := range map[string]string{"-rank-order t": "topology\n", "-gpu-ids o": "ordinals\n", "-ipc s": "shared\n", "-dis": "-distinct-gpus\n"} {
		t.Setenv("COMP_LINE", "submit "+line)
		var out strings.Builder
		Command().Complete(&out, nil)
		assert.Equal(t, want, out.String())
	}
}

func TestNewID(t *testing.T) {
	assert.Regexp(t, `^my-run-v1-2-[a-z2-7]{8}$`, newID("my run/v1.2!"))
	assert.Regexp(t, `^job-[a-z2-7]{8}$`, newID("訓練"))
	assert.Len(t, newID(strings.Repeat("x", 500)), 41)
	assert.NotEqual(t, newID("x"), newID("x")) //nolint:testifylint // Two calls must differ.
}

func TestModelPattern(t *testing.T) {
	assert.Regexp(t, jobspec.GPUModelPattern([]string{"V100", "a100"}), "NVIDIA A100-SXM4-40GB")
	assert.NotRegexp(t, jobspec.GPUModelPattern([]string{"A10", "A1.0"}), "NVIDIA A100-SXM4-40GB")
}
