package request

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/option"
	"caravan/gangctl/internal/cmd/slurm/site"
	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/report"
)

var testSite = site.Site{SlurmCluster: report.SlurmCluster{
	Partitions: []report.SlurmPartition{{Name: "main", Pool: "default", Default: true}, {Name: "mixed", Pool: "mixed", Queue: "shared"}},
	Accounts:   map[string]string{"lab": "vision"}, QOS: map[string]report.SlurmQOS{"high": {Priority: 70}},
	GPUTypes: map[string][]string{"old": {"V100"}}, DefaultMemoryPerCPUMiB: 1000, ShardsPerGPU: 4,
	NodeKinds: []report.SlurmNodeKind{
		{Pool: "default", Nodes: 4, CPUs: 32, MHzPerCPU: 3000, MemoryMiB: 64000, GPUs: map[string]int{"NVIDIA H100": 2}, Features: []string{"ib"}},
		{Pool: "mixed", Nodes: 1, CPUs: 64, MHzPerCPU: 3000, MemoryMiB: 500000, GPUs: map[string]int{"NVIDIA H100": 8}},
		{Pool: "mixed", Nodes: 3, CPUs: 16, MHzPerCPU: 2000, MemoryMiB: 8000, GPUs: map[string]int{"Tesla V100-SXM2": 4}, Features: []string{"old"}},
	},
}}

// newRequest takes the steps of New that ask the cluster nothing, and returns what sbatch would print.
func newRequest(t *testing.T, flags string) (r *Request, messages string) {
	var printed strings.Builder
	getopt.Program{Name: "sbatch", Options: option.Declared(option.Sbatch), Main: func(_ context.Context, run *getopt.Run) error {
		o, err := option.Read(run, option.Sbatch, nil)
		require.NoError(t, err)
		r = &Request{run: run, options: o, site: testSite, name: "job"}
		r.Client, err = run.Connect()
		require.NoError(t, err)
		for _, step := range []func() error{r.findStanding, r.findLayout, func() error { return r.describe(Work{}) }} {
			if err := step(); err != nil {
				return r.withPhrase(err)
			}
		}
		r.private.Env, err = r.environment()
		return err
	}}.Command().Run(t.Context(), cli.Streams{Err: &printed}, strings.Fields(flags))
	return r, printed.String()
}

func TestLayout(t *testing.T) {
	// Each node is tasks/CPUs/MiB/GPUs. Slurm gives the same on idle nodes, but for those under "Ours".
	for flags, want := range map[string]string{
		"":                          "1/1/1000/0",
		"-N2":                       "1/1/1000/0 1/1/1000/0",
		"-n5 -c16":                  "2/32/32000/0 2/32/32000/0 1/16/16000/0",
		"-N2 --ntasks-per-node=3":   "3/3/3000/0 3/3/3000/0",
		"-n5 --ntasks-per-node=2":   "2/2/2000/0 2/2/2000/0 2/2/2000/0",
		"-c4 --mem-per-cpu=2G":      "1/4/8192/0",
		"-G3":                       "1/1/1000/2 1/1/1000/1",
		"-G4 -n2":                   "1/1/1000/2 1/1/1000/2",
		"-n3 --gpus-per-task=1":     "2/2/2000/2 1/1/1000/1",
		"-N2 --gpus-per-task=1":     "1/1/1000/1 1/1/1000/1",
		"-G2 --ntasks-per-gpu=2":    "4/4/4000/2",
		"--gres=gpu":                "1/1/1000/1",
		"--gres=gpu:h100:2 --mem=2": "1/1/64/2",
		"--exclusive":               "32/32/32000/2",
		"--exclusive -n2 -c2 -G1":   "2/32/32000/2",
		"--mem=0":                   "1/1/64000/0",
		"-n6 -O":                    "6/1/1000/0",
		"--mincpus=4":               "4/4/4000/0",
		"-w n[2-3]":                 "1/1/1000/0 1/1/1000/0",

		"-G2 -n1 --cpus-per-gpu=3 --mem-per-gpu=2G":     "1/6/4096/2",
		"-N2 --gpus-per-node=h100:2 --ntasks-per-gpu=2": "4/4/4000/2 4/4/4000/2",
		"-n2 --tres-per-task=cpu=3,gres/gpu=1":          "2/6/6000/2",

		// Ours: tasks are divided evenly, and a range of nodes gives the least that will do.
		"-N2 -n5":   "3/3/3000/0 2/2/2000/0",
		"-n40":      "20/20/20000/0 20/20/20000/0",
		"-N2-4":     "1/1/1000/0 1/1/1000/0",
		"-N1-4 -G3": "1/1/1000/2 1/1/1000/1",

		// Nodes of two kinds.
		"-p mixed -G8":              "1/1/1000/8",
		"-p mixed -G old:8":         "1/1/1000/4 1/1/1000/4",
		"-p mixed --mem=0":          "1/1/8000/0",
		"-p mixed --mem=0 -c20":     "1/20/500000/0",
		"-p mixed --exclusive":      "16/16/8000/4",
		"-p mixed -C old -c16":      "1/16/8000/0",
		"-p mixed -N2 --gres=gpu:4": "1/1/1000/4 1/1/1000/4",
	} {
		r, messages := newRequest(t, flags)
		require.Empty(t, messages, flags)
		var nodes []string
		for _, n := range r.layout.nodes {
			nodes = append(nodes, fmt.Sprintf("%d/%d/%d/%d", n.Tasks, n.CPUs, n.MemoryMiB, n.GPUs))
		}
		assert.Equal(t, want, strings.Join(nodes, " "), flags)
	}
}

func TestRefusalsAndWarnings(t *testing.T) {
	const unavailable = "Batch job submission failed: Requested node configuration is not available"
	for flags, want := range map[string]string{
		"--gres=gpu:3":                unavailable,
		"--gres=gpu:a100:1":           `1 GPUs of the type "a100" on one, and a node has at most 32 CPUs, 64000 MiB and 0 such GPUs`,
		"--mem=1T":                    unavailable,
		"-c33":                        unavailable,
		"-n200":                       unavailable,
		"-n1000000":                   unavailable,
		"-N2 -n8 --ntasks-per-node=2": unavailable,
		"-N3000":                      "the limit is 2048",
		"-p nope":                     "--partition=nope: there is no partition \"nope\"; this cluster has main, mixed\nsbatch: error: Batch job submission failed: Invalid partition name",
		"-A nope":                     "Invalid account",
		"-q nope":                     "this cluster has high, normal",
		"-C nope":                     "Invalid feature specification",
		"-C [ib|old]":                 "brackets and counts are not supported",
		"--gpus-per-task=1":           "it needs --ntasks, --nodes or --gpus",
		"--gres=shard:5":              "a fraction lies on one GPU, which has 4 of these",
		"--gres=shard:1 -G1":          "either whole GPUs, or a fraction",
		"-G a:1 --gpus-per-node=b:1":  "two types",
		"-N2 -G1":                     "each of the 2 nodes needs at least one",
		"-N2 -a 1-2":                  "--array=1-2: it is not supported for a job of 2 nodes",
		"-o /no/such/%j/out":          "warning: --output=/no/such/%j/out: there is no folder /no/such/ here",
		"-N3 -n2":                     "warning: can't run 2 processes on 3 nodes, setting nnodes to 2",
		"-p main,mixed":               "warning: --partition=main,mixed: a job waits in one partition",
		"-n2 --ntasks-per-socket=1":   "warning: --ntasks-per-socket=1: it is ignored",
	} {
		_, messages := newRequest(t, flags)
		assert.Contains(t, messages, want, flags)
	}
}

func TestTheHeldJob(t *testing.T) {
	r, messages := newRequest(t, "-N3 -n4 -w n1 -x n2 -C ib --gres=shard:1 -A lab -q high --nice=200 -t 90")
	require.Empty(t, messages)
	r.public.ID = 7
	job, err := r.job(nil)
	require.NoError(t, err)
	assert.Equal(t, "7", job.ID)
	assert.Equal(t, 68, job.Priority)
	assert.Equal(t, "vision", job.Spec.Options.Queue)
	assert.Equal(t, "1h30m0s", job.Spec.Options.Walltime.String())
	assert.Zero(t, job.Spec.Options.MaxRestarts)
	assert.Equal(t, r.public.Nodes, job.Spec.Slurm.Nodes)
	var groups []string
	for _, group := range job.Spec.Source.TaskGroups {
		asked := group.Tasks[0].Resources
		groups = append(groups, fmt.Sprintf("%d x %d MHz, %d milli, %d constraints", *group.Count, *asked.CPU, *asked.Devices[0].Count, len(group.Constraints)))
	}
	assert.Equal(t, []string{"1 x 6000 MHz, 250 milli, 1 constraints", "2 x 3000 MHz, 250 milli, 0 constraints"}, groups)
}

func TestTheTokenIsNeverPassedOn(t *testing.T) {
	const token = "5f0c1c9e-52b5-4d0e-9d3a-0123456789ab"
	t.Setenv("NOMAD_TOKEN", token)
	t.Setenv("COPY", "Bearer "+token)
	t.Setenv("NOMAD_ADDR", "http://ada:secret@127.0.0.1:4646")
	t.Setenv("KEPT", "yes")
	for _, flags := range []string{"", "--export=KEPT,COPY,NOMAD_TOKEN", "--export=ALL,X=" + token} {
		r, messages := newRequest(t, flags)
		assert.Contains(t, messages, "COPY is not passed on")
		assert.Contains(t, r.private.Env, "KEPT=yes")
		assert.Equal(t, "http://127.0.0.1:4646", r.Client.MemberVariables()["NOMAD_ADDR"])
		assert.NotContains(t, fmt.Sprint(r.private, r.public, r.Client.MemberVariables(), messages), token, flags)
	}
}

func TestAJobTakesOverNothingOfTheJobThatSubmitsIt(t *testing.T) {
	for _, name := range []string{"NOMAD_ALLOC_ID", "SLURM_NTASKS", "SLURM_ARRAY_TASK_ID", "SLURM_MEM_PER_NODE", "CUDA_VISIBLE_DEVICES", "KEPT"} {
		t.Setenv(name, "3")
	}
	r, _ := newRequest(t, "--export=KEPT,NEW=a=b,SLURM_NTASKS,CUDA_VISIBLE_DEVICES -c2")
	assert.ElementsMatch(t, step.Env{
		"KEPT=3", "NEW=a=b", "SLURM_CPUS_PER_TASK=2", "SLURM_MEM_PER_CPU=1000", "SLURM_EXPORT_ENV=KEPT,NEW=a=b,SLURM_NTASKS,CUDA_VISIBLE_DEVICES",
	}, r.private.Env)
}
