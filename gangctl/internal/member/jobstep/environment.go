package jobstep

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/booking"
	"caravan/internal/names"
)

const (
	// EnvJob has the number of the job that a process is a part of. Unlike SLURM_JOB_ID, nobody sets or removes it by hand.
	EnvJob = "CARAVAN_SLURM_JOB"
	// envCommands has this member's folder of links named srun, sbatch and so on. Its path ends in commandsFolder.
	envCommands    = "CARAVAN_SLURM_COMMANDS"
	commandsFolder = "/.slurm/bin"

	// ShellSetup is a file that puts those links back at the head of the PATH, as package loginshell does for gangctl.
	// It is the value of BASH_ENV, and reads the file that BASH_ENV named before, as Lmod's.
	ShellSetup     = "$" + envCommands + "/.setup"
	envFormerSetup = "FORMER_BASH_ENV"
	shellSetup     = `{ if [ "${BASH_ENV-}" != '` + ShellSetup + `' ]; then export ` + envFormerSetup + `="${BASH_ENV-}" BASH_ENV='` + ShellSetup + `'
elif [ -n "${BASH-}" ] && [ -r "${` + envFormerSetup + `-}" ]; then . "$` + envFormerSetup + `"; fi
case $PATH in "$` + envCommands + `":*) ;; *) PATH=$` + envCommands + `:$PATH ;; esac; } 2>/dev/null
`
)

// Member is what the processes of a job get from the member that they run on.
type Member struct {
	// own replaces what a submitter or an srun has sent, and defaults fills in.
	own, defaults step.Env
	gpus          []step.Share
	node          slurmjob.Node
}

// NewMember returns the member with the environment env, which holds node for the job with a number. It links gangctl
// under the names of commands, unless an earlier task of the array has.
func NewMember(env step.Env, job int64, node slurmjob.Node, commands []string) (*Member, error) {
	capacity, err := step.CapacityOf(env)
	if err != nil {
		return nil, err
	}
	if len(capacity.GPUs) < node.GPUs {
		return nil, fmt.Errorf("the job has %d GPUs on this node, and %s has %d", node.GPUs, names.EnvCUDADevices, len(capacity.GPUs))
	}
	m := &Member{gpus: capacity.GPUs, node: node}
	pools := booking.PoolEnvOf(1, nil)
	for _, entry := range env {
		key, _, _ := strings.Cut(entry, "=")
		_, sizesPool := pools[key]
		switch sizesPool = sizesPool || slices.Contains(booking.PyTorchVariables, key); {
		case strings.HasPrefix(key, slurmjob.EnvSealedPrefix):
		case describesMember(key):
			m.own = append(m.own, entry)
		case key == "NCCL_MNNVL_ENABLE", key == "NCCL_IB_DISABLE", sizesPool && env.Get(booking.EnvFraction) != "":
			m.defaults = append(m.defaults, entry)
		}
	}
	dir := env.Get("NOMAD_TASK_DIR") + commandsFolder
	m.own = m.own.With(EnvJob+"="+strconv.FormatInt(job, 10), envCommands+"="+dir, step.EnvCPUs+"="+strconv.Itoa(node.CPUs))
	if err := linkCommands(dir, commands); err != nil {
		return nil, fmt.Errorf("link Slurm's commands: %w", err)
	}
	return m, nil
}

// describesMember leaves out RANK, WORLD_SIZE and the like, which frameworks would prefer to Slurm's variables.
func describesMember(key string) bool {
	return slices.Contains([]string{names.EnvCUDADevices, names.EnvNvidiaDevices, "CUDA_DEVICE_ORDER", names.EnvNCCLHost}, key) ||
		slices.ContainsFunc([]string{"NOMAD_", "GANG_", "CARAVAN_", "CUDA_MPS_"}, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

func linkCommands(dir string, commands []string) error {
	setup := filepath.Join(dir, filepath.Base(ShellSetup))
	if _, err := os.Lstat(setup); err == nil {
		return nil
	}
	self, err := os.Executable()
	if err = cmp.Or(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	for _, name := range append([]string{"gangctl"}, commands...) {
		if err := os.Symlink(self, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return os.WriteFile(setup, []byte(shellSetup), 0o644)
}

// Localize returns an environment that comes from elsewhere as a process on this member is to have it.
func (m *Member) Localize(env step.Env) step.Env {
	// A member without isolation has none of its own, and must not pass for the sender's machine.
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, names.EnvNCCLHost+"=caravan-") })
	path := slices.DeleteFunc(filepath.SplitList(cmp.Or(env.Get("PATH"), "/usr/local/bin:/usr/bin:/bin")), func(dir string) bool {
		return strings.HasSuffix(dir, commandsFolder)
	})
	added := []string{"PATH=" + strings.Join(slices.Insert(path, 0, m.own.Get(envCommands)), ":"), "BASH_ENV=" + ShellSetup}
	if former := env.Get("BASH_ENV"); former != "" && former != ShellSetup {
		added = append(added, envFormerSetup+"="+former)
	}
	return m.defaults.With(env...).With(append(added, m.own...)...)
}

// GPUNumbers returns Slurm's list of the GPUs at some positions, or with nil of all.
func (m *Member) GPUNumbers(positions []int) string {
	var numbers []string
	for i, gpu := range m.gpus {
		if _, err := strconv.Atoi(gpu.ID); err != nil {
			gpu.ID = strconv.Itoa(i)
		}
		if positions == nil || slices.Contains(positions, i) {
			numbers = append(numbers, gpu.ID)
		}
	}
	return strings.Join(numbers, ",")
}

// gpuVariables returns those that show a task some of the member's GPUs, or some of its shards.
func (m *Member) gpuVariables(positions []int, shards int, env step.Env) []string {
	var shares []step.Share
	for _, position := range positions {
		shares = append(shares, m.gpus[position])
	}
	switch isFraction := m.node.GPUs == 0 && len(m.gpus) > 0; {
	case isFraction && shards > 0:
		return append(step.GPUEnv(m.gpus, max(m.gpus[0].Milli*shards/m.node.Shards, 1), env), "SLURM_STEP_GPUS="+m.GPUNumbers(nil))
	case isFraction && m.node.Shards == 0: // A percentage under MPS is not divided.
		return nil
	case len(shares) > 0:
		return append(step.GPUEnv(shares, names.WholeGPU, env), "SLURM_STEP_GPUS="+m.GPUNumbers(positions))
	}
	return []string{names.EnvCUDADevices + "=", names.EnvNvidiaDevices + "=", names.EnvGPUMilli + "=", names.EnvGPUMemory + "="}
}

// Settle returns the working folder of a process, and its environment with PWD and TMPDIR. As Slurm does, it falls
// back on /tmp for either folder, and says so.
func Settle(dir string, env step.Env, messages io.Writer) (string, step.Env) {
	const fallback = "/tmp"
	if _, err := os.Stat(dir + "/."); err != nil {
		Complain(messages, "couldn't chdir to `%s': %s: going to /tmp instead", dir, Cause(err))
		dir = fallback
	}
	temporary := cmp.Or(env.Get("TMPDIR"), fallback)
	if filepath.IsAbs(temporary) {
		if err := os.MkdirAll(temporary, 0o700); err != nil {
			Complain(messages, "Unable to create TMPDIR [%s]: %s: setting TMPDIR to /tmp", temporary, Cause(err))
			temporary = fallback
		}
	}
	return dir, env.With("PWD="+dir, "TMPDIR="+temporary)
}

// Complain writes a line in the form in which Slurm's daemon writes into a job's output, which tools look for.
func Complain(to io.Writer, format string, args ...any) {
	fmt.Fprintf(to, "slurmstepd: error: "+format+"\n", args...)
}

// Cause returns the innermost error's text, with a capital, as C's programs print it.
func Cause(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return strings.ToUpper(err.Error()[:1]) + err.Error()[1:]
}
