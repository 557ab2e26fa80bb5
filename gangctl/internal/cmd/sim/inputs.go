package sim

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"caravan/gangctl/internal/sim/files"
	"caravan/gangctl/internal/sim/plot"
	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/placement"
	"caravan/internal/suggest"
)

// The cluster and the workload of a run that names none.
const (
	defaultServers  = 8
	defaultGPUs     = 8
	defaultWorkload = "fractional"
	defaultJobs     = 1000
)

// inputs are the flags that fill and replay share.
type inputs struct {
	flags *flag.FlagSet

	nodeFile, model        string
	servers, gpusPerServer int
	cores, memoryGiB       int

	podFile, workload, mixFile string
	jobs, memberGPUs           int
	seed                       uint64

	policy, plotFile string
	json             bool
}

func declareInputs(flags *flag.FlagSet, policies string) *inputs {
	in := &inputs{flags: flags}
	flags.StringVar(&in.nodeFile, "nodes", "", "CSV `file` of nodes")
	flags.IntVar(&in.servers, "servers", defaultServers, "`number` of equal servers, in place of -nodes")
	flags.IntVar(&in.gpusPerServer, "gpus-per-server", defaultGPUs, "`number` of GPUs of each server")
	flags.IntVar(&in.cores, "cores-per-server", 0, "`number` of CPU cores of each server (default no limit)")
	flags.IntVar(&in.memoryGiB, "memory-per-server", 0, "memory of each server in `GiB` (default no limit)")
	flags.StringVar(&in.model, "model", "", "`name` of the servers' GPU model (default one that suits every job)")
	flags.StringVar(&in.podFile, "pods", "", "CSV `file` of jobs")
	flags.StringVar(&in.workload, "workload", defaultWorkload, "`name` of a generated workload, in place of -pods: "+strings.Join(trace.Mixes(), ", "))
	flags.IntVar(&in.jobs, "jobs", 0, fmt.Sprintf("take only the first `number` jobs (default all of a file, or %d generated)", defaultJobs))
	flags.IntVar(&in.memberGPUs, "gpus-per-member", 0, "a generated job of more than this `number` of GPUs is a gang (default those of the largest node)")
	flags.StringVar(&in.mixFile, "mix", "", "pod `file` that gives the expected workload (default: learn it from the arrivals)")
	flags.Uint64Var(&in.seed, "seed", 1, "`number` that seeds every random choice")
	flags.StringVar(&in.policy, "policy", policies, "`names` of policies, with commas between, or all: "+strings.Join(placement.Policies(), ", "))
	flags.StringVar(&in.plotFile, "plot", "", "draw charts into this .svg or .png `file`")
	flags.BoolVar(&in.json, "json", false, "print JSON in place of a table")
	return in
}

func (in *inputs) given(name string) bool {
	found := false
	in.flags.Visit(func(f *flag.Flag) { found = found || f.Name == name })
	return found
}

// refuseTogether refuses any of the other flags together with the first.
func (in *inputs) refuseTogether(first string, others ...string) error {
	for _, other := range others {
		if in.given(first) && in.given(other) {
			return fmt.Errorf("-%s and -%s can't be used together", first, other)
		}
	}
	return nil
}

func checkRange[T int | float64](in *inputs, name string, value, low, high T) error {
	if !in.given(name) || value >= low && value <= high {
		return nil
	}
	return fmt.Errorf("-%s must be from %v to %v, not %v", name, low, high, value)
}

// check returns all problems with the flags. outputs are the files that the command writes, besides
// the plot.
func (in *inputs) check(outputs ...string) error {
	problems := []error{
		in.refuseTogether("nodes", "servers", "gpus-per-server", "cores-per-server", "memory-per-server", "model"),
		in.refuseTogether("pods", "workload", "gpus-per-member"),
		checkRange(in, "servers", in.servers, 1, trace.MaxNodes),
		checkRange(in, "gpus-per-server", in.gpusPerServer, 1, placement.MaxGPUs),
		checkRange(in, "cores-per-server", in.cores, 1, 1_000_000),
		checkRange(in, "memory-per-server", in.memoryGiB, 1, 1_000_000),
		checkRange(in, "jobs", in.jobs, 1, trace.MaxJobs),
		checkRange(in, "gpus-per-member", in.memberGPUs, 1, placement.MaxGPUs),
		files.CheckOutputs([]string{in.nodeFile, in.podFile, in.mixFile}, append(outputs, in.plotFile)...),
	}
	for _, policy := range in.policies() {
		problems = append(problems, placement.CheckPolicy(policy))
	}
	if in.plotFile != "" {
		_, err := plot.FormatOf(in.plotFile)
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

func (in *inputs) policies() []string {
	if in.policy == "all" {
		return placement.Policies()
	}
	return strings.Split(strings.ReplaceAll(in.policy, " ", ""), ",")
}

// scenario is what the inputs name.
type scenario struct {
	nodes []trace.Node
	jobs  []trace.Job
	// mix is nil unless the policies are told the workload.
	mix *placement.Workload
}

// load reads or generates the scenario. If timed is set, the jobs are in the order of arrival.
func (in *inputs) load(timed bool, notes io.Writer) (s scenario, err error) {
	if s.nodes, err = in.loadNodes(); err != nil {
		return s, err
	}
	if s.jobs, err = in.loadJobs(s.nodes, timed); err != nil {
		return s, err
	}
	if n := in.ignoreModels(s.jobs); n > 0 {
		fmt.Fprintf(notes, "The gpu_spec of %d jobs is ignored, since the servers have no -model.\n", n)
	}
	noteUnknownModels(notes, s)
	if in.mixFile != "" {
		expected, err := trace.ReadJobs(in.mixFile, false)
		if err != nil {
			return s, err
		}
		in.ignoreModels(expected)
		s.mix = trace.Mix(expected)
	}
	return s, nil
}

func (in *inputs) loadNodes() ([]trace.Node, error) {
	if in.given("nodes") {
		return trace.ReadNodes(in.nodeFile)
	}
	template := trace.Node{CPU: trace.Unlimited, Memory: trace.Unlimited, GPUs: slices.Repeat([]string{in.model}, in.gpusPerServer)}
	if in.cores > 0 {
		template.CPU = int64(in.cores) * 1000
	}
	if in.memoryGiB > 0 {
		template.Memory = int64(in.memoryGiB) << 10
	}
	return trace.Servers(in.servers, template), nil
}

func (in *inputs) loadJobs(nodes []trace.Node, timed bool) ([]trace.Job, error) {
	if !in.given("pods") {
		return in.generate(nodes)
	}
	jobs, err := trace.ReadJobs(in.podFile, timed)
	if timed {
		trace.SortByArrival(jobs)
	}
	if in.jobs > 0 {
		jobs = jobs[:min(in.jobs, len(jobs))]
	}
	return jobs, err
}

func (in *inputs) generate(nodes []trace.Node) ([]trace.Job, error) {
	sizes, err := trace.Sizes(in.workload)
	if err != nil {
		return nil, err
	}
	largest := 0
	for _, n := range nodes {
		largest = max(largest, len(n.GPUs))
	}
	generator := trace.Generator{Sizes: sizes, MemberGPUs: cmp.Or(in.memberGPUs, largest), Seed: in.seed}
	return generator.Jobs(cmp.Or(in.jobs, defaultJobs)), nil
}

// ignoreModels removes the jobs' GPU models if the servers have no model, and returns how many jobs
// named one.
func (in *inputs) ignoreModels(jobs []trace.Job) int {
	n := 0
	for i := 0; i < len(jobs) && !in.given("nodes") && in.model == ""; i++ {
		n += min(len(jobs[i].Models), 1)
		jobs[i].Models = nil
	}
	return n
}

// noteUnknownModels tells of jobs that accept no GPU of the cluster. A misspelt model or column
// would otherwise look like a full cluster.
func noteUnknownModels(notes io.Writer, s scenario) {
	present := map[string]bool{}
	for _, n := range s.nodes {
		for _, model := range n.GPUs {
			present[model] = true
		}
	}
	var first *trace.Job
	count := 0
	for i := range s.jobs {
		job := &s.jobs[i]
		if job.GPUs > 0 && len(job.Models) > 0 && !slices.ContainsFunc(job.Models, func(model string) bool { return present[model] }) {
			first, count = cmp.Or(first, job), count+1
		}
	}
	if first == nil {
		return
	}
	hint := "the nodes have no model"
	delete(present, "")
	if len(present) > 0 {
		hint = fmt.Sprintf("the nearest is %q", suggest.Nearest(first.Models[0], slices.Sorted(maps.Keys(present))))
	}
	fmt.Fprintf(notes, "No GPU meets the gpu_spec of %d of %d jobs. The first, %q, asks for %q; %s.\n", count, len(s.jobs), first.Name, first.Models[0], hint)
}
