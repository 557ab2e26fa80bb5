package submit

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/gate"
	"caravan/internal/names"
	"caravan/internal/timespan"
)

const (
	// maxWord is Linux's limit on one argument or variable.
	maxWord = 128<<10 - 1
	// maxCommand and maxFiles keep the job small: Nomad copies it into each allocation.
	maxCommand = 512 << 10
	maxFiles   = 256 << 10
	// usualMaxKillTimeout is the default of a Nomad client's max_kill_timeout.
	usualMaxKillTimeout = 30 * time.Second
)

// fillInAndCheck fills in what the flags leave open, and reports all that is wrong with them.
func (r *request) fillInAndCheck() error {
	r.gang = r.gang || r.steps
	if r.indexes != nil && (r.count != 0 || r.gang) {
		return errors.New("-array says which members an array has, so it goes with none of -n, -gang and -steps")
	}
	r.count = max(r.count, len(r.indexes), 1)
	var program string
	switch {
	case r.script != nil:
		program = r.script.name
	case len(r.command) > 0 && r.command[0] != "":
		program = path.Base(r.command[0])
	default:
		return errors.New("give a command, as in: gangctl submit -gpus 1 -- python train.py")
	}
	if _, err := parseLabel(program); err != nil {
		program = "job"
	}
	r.name = cmp.Or(r.name, program)
	r.id = newID(r.name)
	if r.workdir != "" && !path.IsAbs(r.workdir) && r.image == "" {
		r.workdir = path.Join(r.submitDir, r.workdir)
	}
	if problems := slices.Concat(r.conflicts(), r.exceededLimits()); len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

func (r *request) conflicts() (problems []string) {
	refuse := func(wrong bool, problem string) {
		if wrong {
			problems = append(problems, problem)
		}
	}
	framework := r.gangOptions.framework()
	refuse(r.isArray() && framework != "", "-framework needs -gang: the members of an array don't meet")
	refuse(r.isArray() && r.gangOptions.hasTopology(), "a topology needs -gang: the members of an array are placed one by one")
	refuse(r.isArray() && r.gangOptions["gang_rank_order"] == "topology", "-rank-order needs -gang: the members of an array go by their indexes")
	refuse(r.isArray() && r.gangOptions.sharesIPC(), "-ipc needs -gang: the members of an array don't meet")
	refuse(!r.isArray() && r.gangOptions.hasAny("gang_after_member"), "-after-member is for arrays: give -n or -array, or use -after-success")
	refuse(r.allGPUs && !r.gangOptions.hasAny("gang_exclusive"), "-gpus all needs -exclusive, which takes whole nodes: add it, or give a number")
	refuse(r.gangOptions.hasAny("gang_gpu_ids", "gang_distinct_gpus") && !r.hasGPUs(), "-gpu-ids and -distinct-gpus need -gpus or -gpu-memory")
	refuse(r.gang && r.gangOptions.hasAny("gang_max_parallel"), "-max-parallel is for arrays: a gang runs all its members at once")
	refuse(r.gang && r.gangOptions.hasAny(jobspec.ReuseMembersKey), "-reuse-members is for arrays: the members of a gang run one command each")
	refuse(r.image != "" && r.reusesMembers(), "-reuse-members doesn't go with -image: the members need gangctl, and the caravan driver")
	refuse(r.steps && (framework == "ray" || framework == "spark"), "-steps doesn't go with Ray or Spark, whose members run their own workers")
	_, setsPort := r.env[envPort]
	refuse(r.port && setsPort, "-port sets "+envPort+", so it doesn't go with -env "+envPort)
	refuse(r.port && r.script == nil && strings.Trim(r.command[0], "0123456789") == "", "-port takes no number: Nomad chooses a free port, and "+envPort+" has it")
	refuse(r.cores > 0 && r.megahertz > 0, "give -cpus or -cpu, not both")
	refuse(r.gpuModels != nil && !r.hasGPUs(), "-gpu-model needs -gpus or -gpu-memory")
	refuse(r.gpuMemoryMiB > 0 && r.milli%names.WholeGPU != 0, "-gpu-memory and a fraction in -gpus both size the share: keep one")
	refuse(r.workdir != "" && r.files != nil, "-file goes to the task's own folder, so it doesn't go with -workdir")
	refuse(r.image == "" && r.imageDriver != "", "-image-driver needs -image")
	refuse(r.image == "" && r.noEntrypoint, "-no-entrypoint needs -image")
	refuse(r.image != "" && r.unveil != nil, "-unveil doesn't go with -image: use -volume")
	refuse(r.image != "" && r.output != "" && !r.outputIsOnVolume(), "with -image, -output must lie in a writable -volume, or it ends with the container")
	for _, option := range r.gangOptions.given(jobspec.SignalAndTime) {
		signal, lead, _ := strings.Cut(r.gangOptions[option.Key], "@")
		_, err := timespan.Positive(lead)
		refuse(err != nil || !strings.HasPrefix(signal, "SIG"), "-"+option.Flag+" takes a signal and a time, such as SIGUSR1@5m")
		refuse(signal == "SIGURG" && r.output != "", "SIGURG doesn't reach a command that has -output: choose another signal")
		refuse(signal == "SIGURG" && r.reusesMembers(), "SIGURG doesn't reach a command that has -reuse-members: choose another signal")
		refuse(r.launcherPrefix() != nil && slices.Contains([]string{"SIGURG", "SIGINT", "SIGTERM"}, signal),
			signal+" can't warn a command that other members serve: choose another signal, such as SIGUSR1")
	}
	var seen []string
	for _, f := range r.attachedFiles() {
		refuse(slices.Contains(seen, f.name), fmt.Sprintf("two files that travel are named %q", f.name))
		seen = append(seen, f.name)
	}
	return problems
}

// warnings returns what may surprise the user, though it is no error.
func (r *request) warnings() (warnings []string) {
	if r.killTimeout > usualMaxKillTimeout {
		warnings = append(warnings, fmt.Sprintf("-kill-timeout is %s, but a Nomad client waits no longer than its max_kill_timeout, which is %s unless its config "+
			"raises it; -checkpoint gives a preempted job more time", r.killTimeout, usualMaxKillTimeout))
	}
	for _, script := range r.scripts() {
		if line := script.firstDirective(); line > 0 {
			warnings = append(warnings, fmt.Sprintf("%s has #SBATCH on line %d, and gangctl submit reads no such lines, so the job gets only what "+
				"its flags ask for: submit it with gangctl slurm sbatch", script.name, line))
		}
	}
	return warnings
}

// scripts returns the files that travel, and those here that the command or its interpreter is to run.
func (r *request) scripts() []file {
	scripts := r.attachedFiles()
	for _, word := range r.command[:min(len(r.command), 2)] {
		if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() && r.script == nil {
			f, _ := readFile(word) // The beginning of a large file will do, and any name.
			scripts = append(scripts, f)
		}
	}
	return scripts
}

func (r *request) outputIsOnVolume() bool {
	return slices.ContainsFunc(r.volumes, func(v volume) bool {
		return !v.readOnly && strings.HasPrefix(path.Clean(string(r.outputPattern())), v.path+"/")
	})
}

func (r *request) exceededLimits() (problems []string) {
	limit := func(size, most int, format string) {
		if size > most {
			problems = append(problems, fmt.Sprintf(format, size, most))
		}
	}
	if r.gang {
		limit(r.count, gate.MaxMembers, "-n is %d, and a gang has at most %d members")
	} else {
		limit(r.count, jobspec.MaxIndependent, "-n is %d, and an array has at most %d members")
	}
	words := r.commandLine()
	for name, value := range r.literalEnv() {
		words = append(words, name+"="+value)
	}
	longest, total, files := 0, 0, 0
	for _, word := range words {
		longest, total = max(longest, len(word)), total+len(word)+1
	}
	for _, f := range r.attachedFiles() {
		files += len(f.content)
	}
	limit(longest, maxWord, "an argument or variable has %d bytes once quoted, and the limit is %d")
	limit(total, maxCommand, "the command and its variables have %d bytes, and the limit is %d: put them in a file")
	limit(files, maxFiles, "the files that travel have %d bytes, and the limit is %d: put them on shared storage")
	return problems
}
