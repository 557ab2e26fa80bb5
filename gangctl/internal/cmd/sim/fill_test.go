package sim

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
)

// sim runs the command, and returns its standard output, or its errors if it fails.
func sim(t *testing.T, status int, args ...string) string {
	t.Helper()
	var out, errs strings.Builder
	require.Equal(t, status, Command().Run(t.Context(), cli.Streams{Out: &out, Err: &errs}, args), errs.String())
	if status != 0 {
		return errs.String()
	}
	return out.String()
}

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.csv")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func contents(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func decode[T any](t *testing.T, text string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}

func TestFillWritesPlacementsInFileOrder(t *testing.T) {
	nodes := file(t, "sn,cpu_milli,memory_mib,gpu,model\nt4,8000,100,2,T4\na100,8000,100,3,A100\n")
	pods := file(t, `name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec
half,1000,10,1,500,
pair,1000,10,2,1000,
picky,1000,10,1,300,A100|H100
=cpu,7000,10,0,0,
hungry,1000,95,1,100,
halves,0,0,2,400,
`)
	out := file(t, "")
	result := decode[map[string]any](t, sim(t, 0, "fill", "-nodes", nodes, "-pods", pods, "-policy", "firstfit", "-placements", out, "-json"))
	require.Equal(t, "name,node,gpus\nhalf,t4,0\npair,a100,0|1\npicky,a100,2\n'=cpu,t4,\nhungry,,\nhalves,t4,0|1\n", contents(t, out))
	require.Equal(t, 72.0, result["allocation_percent"])
}

func TestFillRepeatsWithItsSeed(t *testing.T) {
	run := func(seed string) string { return sim(t, 0, "fill", "-inflate", "1.3", "-seed", seed, "-policy", "all") }
	first := run("1")
	require.Equal(t, first, run("1"))
	require.NotEqual(t, first, run("2"))
}

func TestMixTellsThePolicyWhatIsToCome(t *testing.T) {
	nodes := file(t, "sn,gpu,model\nrare,1,H100\ncommon,1,T4\n")
	pods := file(t, "name,num_gpu,gpu_milli,gpu_spec\nany,1,1000,\npicky,1,1000,H100\n")
	allocated := func(args ...string) any {
		return decode[map[string]any](t, sim(t, 0, append([]string{"fill", "-nodes", nodes, "-pods", pods, "-json"}, args...)...))["allocation_percent"]
	}
	require.Equal(t, 50.0, allocated())
	require.Equal(t, 100.0, allocated("-mix", pods))
}

func TestFillPlotsEachPolicy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fill.svg")
	sim(t, 0, "fill", "-inflate", "1.2", "-policy", "fgd,worstfit", "-plot", path)
	require.Equal(t, 2, strings.Count(contents(t, path), ">worstfit</text>"))
}

func TestFillRefusesBadFlags(t *testing.T) {
	pods := file(t, "name,num_gpu,gpu_milli\na,1,1\n")
	for args, want := range map[string]string{
		"-policy fdg":                            `the nearest is "fgd"`,
		"-workload phily":                        `the nearest is "philly"`,
		"-inflate -1":                            "-inflate must be from",
		"-inflate NaN":                           "-inflate must be from",
		"-servers 0":                             "-servers must be from 1",
		"-nodes a -servers 3":                    "-nodes and -servers can't be used together",
		"-policy all -placements x":              "-placements needs a single -policy",
		"-plot x.gif":                            "must end in .svg or .png",
		"-pods absent.csv":                       "absent.csv: no such file",
		"-pods " + pods + " -placements " + pods: "would overwrite an input",
		"-plot absent/a.svg":                     "can't write absent/a.svg",
		"-plot a.svg -placements a.svg":          "a.svg is named for two outputs",
	} {
		require.Contains(t, sim(t, 1, strings.Fields("fill "+args)...), want)
	}
}

func TestModelsThatNoNodeHasAreNamed(t *testing.T) {
	pods := file(t, "name,num_gpu,gpu_milli,gpu_spec\nany,1,1,\ntypo,1,1,a100\neither,1,1,A100|H100\n")
	for nodes, want := range map[string]string{
		"sn,gpu,model\nn,2,T4|A100":   `No GPU meets the gpu_spec of 1 of 3 jobs. The first, "typo", asks for "a100"; the nearest is "A100".` + "\n",
		"sn,gpu,brand\nn,2,A100":      `No GPU meets the gpu_spec of 2 of 3 jobs. The first, "typo", asks for "a100"; the nodes have no model.` + "\n",
		"sn,gpu,model\nn,2,a100|H100": "",
	} {
		var out, notes strings.Builder
		require.Zero(t, Command().Run(t.Context(), cli.Streams{Out: &out, Err: &notes}, []string{"fill", "-nodes", file(t, nodes), "-pods", pods}))
		require.Equal(t, want, notes.String())
	}
}
