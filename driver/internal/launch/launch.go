// Package launch works out how a task is to run, from Nomad's description of it and the
// operator's config, and starts it under a supervisor.
package launch

import (
	"os"
	"path/filepath"

	"caravan/driver/internal/cgroup"
	"caravan/driver/internal/cohort"
	"caravan/driver/internal/config"
	"caravan/driver/internal/share"
	"caravan/driver/internal/state"
	"caravan/driver/internal/supervisor"
	"caravan/plugin/driverpb"
)

// Task is all that is known of a task before it starts.
type Task struct {
	Nomad  *driverpb.TaskConfig
	Config config.Task
	Plugin config.Plugin
	Shares share.Set
	State  state.Task
	// AgentPaths is the result of the function of that name.
	AgentPaths []string
	// AsOwner says that the task's user is its job's owner, whose ID must be at least MinUID.
	AsOwner bool
	MinUID  uint32
}

// Dir is the host's path of the task's folder.
func (t Task) Dir() string { return filepath.Join(t.Nomad.GetAllocDir(), t.Nomad.GetName()) }

// SharedDir is the host's path of the folder that the allocation's tasks share.
func (t Task) SharedDir() string { return filepath.Join(t.Nomad.GetAllocDir(), "alloc") }

// UsesMPS reports whether the task must be a client of the MPS daemon.
func (t Task) UsesMPS() bool { return t.Plugin.MPS.Enabled && len(t.Shares.Fractions()) > 0 }

// Setup is what is settled just before the command runs.
type Setup struct {
	// GangEnv is added to the environment.
	GangEnv map[string]string
	// Cgroup is the result of Limit.
	Cgroup cgroup.Group
	// Cohort is zero for a task that shares memory with no other.
	Cohort cohort.Cohort
	// Ordinals and HardLimited are those of share.Showing.
	Ordinals    []int
	HardLimited bool
}

// Start runs the task's command.
func (t Task) Start(setup Setup) (*supervisor.Client, error) {
	spec, err := t.spec(setup)
	if err != nil {
		return nil, err
	}
	t.makeExecutable()
	stdout, err := t.openLog(t.Nomad.GetStdoutPath(), spec.User)
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := t.openLog(t.Nomad.GetStderrPath(), spec.User)
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	return supervisor.Start(t.Nomad.GetId(), spec, stdout, stderr)
}

// Check returns what would keep Start from running the command, such as an unknown user or a
// missing file. It looks through the task's own view of the files, and runs nothing.
func (t Task) Check() error {
	if _, err := t.Limit(func(string) {}); err != nil {
		return err
	}
	spec, err := t.spec(Setup{})
	if err != nil {
		return err
	}
	t.makeExecutable()
	spec.Argv, spec.Find = nil, t.Config.Command
	// A folder of its own keeps the check from being recorded as a run of the task.
	if spec.StateDir, err = os.MkdirTemp(t.State.Dir, probePrefix); err != nil {
		return err
	}
	defer os.RemoveAll(spec.StateDir)
	return probe(spec)
}

func (t Task) spec(setup Setup) (supervisor.Spec, error) {
	who, err := t.account()
	if err != nil {
		return supervisor.Spec{}, err
	}
	spec := supervisor.Spec{
		Label: t.Nomad.GetId(), StateDir: t.State.Dir, Argv: t.Config.Argv(), Dir: t.workDir(), Search: t.search(),
		User: who.ids, Confine: t.Plugin.Isolated(), CPUs: t.nearCPUs(),
		NetNS: t.Nomad.GetNetworkIsolationSpec().GetPath(), Cgroup: setup.Cgroup, HardLimited: setup.HardLimited,
		IPCNS: setup.Cohort.IPC, PIDPart: setup.Cohort.Position, PIDParts: setup.Cohort.Size, PeerGPUs: setup.Cohort.PeerGPUs,
	}
	gangctl := findGangctl()
	if spec.Env, err = t.environ(who, setup, gangctl); err != nil {
		return spec, err
	}
	spec.Sandbox, err = t.view(setup, gangctl)
	return spec, err
}
