package request

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/option"
	"caravan/gangctl/internal/member/peers"
	"caravan/gangctl/internal/member/step"
)

const envToken = "NOMAD_TOKEN"

// environment returns the variables that the job gets from its submitter.
func (r *Request) environment() ([]string, error) {
	o := r.options
	own := step.Env(os.Environ())
	env := slices.Clone(own)
	if own.Get("NOMAD_ALLOC_ID") != "" {
		env = slices.DeleteFunc(env, describesAllocation)
	}
	export := o.Export
	if o.ExportFile != "" {
		content, err := os.ReadFile(o.ExportFile)
		if err != nil {
			return nil, o.Errorf("export-file", "%w", err)
		}
		export = option.Export{Only: true, Entries: append(strings.Split(string(content), "\x00"), export.Entries...)}
	}
	// The step of an interactive job applies --export itself.
	if !r.public.Interactive {
		env = export.Apply(env)
	}
	token := own.Get(envToken)
	env = slices.DeleteFunc(env, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		// A short one is no token of Nomad's, and could be found anywhere.
		const shortestToken = 36
		copied := len(token) >= shortestToken && strings.Contains(value, token)
		if copied && name != envToken || name == envToken && slices.ContainsFunc(export.Entries, func(e string) bool { return e == name || e == entry }) {
			r.run.Warn("%s is not passed on: a job never gets its submitter's Nomad token", name)
		}
		return copied || name == envToken
	})
	return env.With(r.optionVariables()...), nil
}

// describesAllocation reports whether a variable is about the job from which another is submitted. The new job's steps
// would take the old one's SLURM_NTASKS and the like for their own options.
func describesAllocation(entry string) bool {
	return !peers.IsForwarded(entry) || strings.HasPrefix(entry, "SLURM") && !strings.HasPrefix(entry, "SLURM_TIME_FORMAT=")
}

// optionVariables returns those that tell a script, and its steps, of the job's options.
func (r *Request) optionVariables() (env []string) {
	o := r.options
	set := func(name, value string) {
		if value != "" && value != "0" {
			env = append(env, "SLURM_"+name+"="+value)
		}
	}
	tasks := 0
	if r.demand.countsTasks() {
		tasks = cmp.Or(r.demand.tasks, r.public.Total().Tasks)
	}
	for _, v := range []struct {
		name  string
		value int
	}{
		{"NTASKS", tasks}, {"NPROCS", tasks}, {"NTASKS_PER_NODE", o.TasksPerNode}, {"NTASKS_PER_GPU", o.TasksPerGPU},
		{"NTASKS_PER_SOCKET", o.TasksPerSocket}, {"CPUS_PER_TASK", o.CPUsPerTask}, {"CPUS_PER_GPU", o.CPUsPerGPU},
		{"MEM_PER_NODE", o.MemoryMiB}, {"MEM_PER_CPU", r.public.MemoryPerCPUMiB}, {"MEM_PER_GPU", o.MemoryPerGPUMiB},
	} {
		set(v.name, strconv.Itoa(v.value))
	}
	for _, name := range []string{"gpus", "gpus-per-node", "gpus-per-socket", "distribution", "gpu-bind"} {
		set(strings.ToUpper(strings.ReplaceAll(name, "-", "_")), o.Origins[name].Text)
	}
	if perTask := o.GPUsPerTask; perTask.Count > 0 {
		set("GPUS_PER_TASK", strings.TrimPrefix(fmt.Sprintf("%s:%d", perTask.Type, perTask.Count), ":"))
	}
	if o.Overcommit {
		set("OVERCOMMIT", "1")
	}
	set("JOB_DEPENDENCY", r.public.Dependency)
	if !r.public.Interactive {
		set("OPEN_MODE", o.OpenMode[:min(len(o.OpenMode), 1)])
		if o.Export.Only {
			set("EXPORT_ENV", o.Origins["export"].Text)
		}
	}
	return env
}
