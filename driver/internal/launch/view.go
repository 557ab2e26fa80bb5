package launch

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"caravan/driver/internal/config"
	"caravan/driver/internal/sandbox"
)

// view returns the task's file system, or nil for the host's.
func (t Task) view(setup Setup, gangctl string) (*sandbox.Plan, error) {
	mounts, err := t.mounts()
	if err != nil {
		return nil, err
	}
	if !t.Plugin.Isolated() {
		if len(mounts) == 0 {
			return nil, nil
		}
		return t.staged(sandbox.Plan{Binds: append(sandbox.Host(), mounts...)})
	}
	own, ownErr := t.ownBinds()
	unveiled, unveilErr := t.unveiled()
	devices, devicesErr := t.devices(setup)
	profile, profileErr := t.loginProfile(gangctl)
	if err := errors.Join(ownErr, unveilErr, devicesErr, profileErr); err != nil {
		return nil, err
	}
	return t.staged(sandbox.Plan{
		Private: true, PrivateShm: !t.UsesMPS(), Devices: devices, Hidden: t.hidden(),
		Binds: slices.Concat(sandbox.System(), profile, t.toolBinds(gangctl), t.meetingBinds(setup), unveiled, own, mounts),
	})
}

func (t Task) staged(plan sandbox.Plan) (*sandbox.Plan, error) {
	plan.Stage = filepath.Join(t.State.Dir, "root")
	return &plan, os.MkdirAll(plan.Stage, 0o700)
}

// ownBinds shows the task's folders at their paths on the host, and where Nomad's variables say.
func (t Task) ownBinds() ([]sandbox.Bind, error) {
	realAlloc, err := filepath.EvalSymlinks(t.Nomad.GetAllocDir())
	if err != nil {
		return nil, err
	}
	task, shared := filepath.Join(realAlloc, t.Nomad.GetName()), filepath.Join(realAlloc, "alloc")
	own := func(source, target string) sandbox.Bind {
		return sandbox.Bind{Source: source, Target: target, Trust: sandbox.Exact, Access: sandbox.Access{Write: true, Execute: true}}
	}
	return []sandbox.Bind{
		own(task, t.Dir()), own(shared, t.SharedDir()), own(shared, "/alloc"), own(task+"/local", "/local"),
		own(task+"/secrets", "/secrets"), own(task+"/tmp", "/tmp"), own(task+"/tmp", "/var/tmp"),
	}, nil
}

func (t Task) toolBinds(gangctl string) []sandbox.Bind {
	binds := []sandbox.Bind{{Source: "/sys/fs/cgroup", Optional: true}}
	if gangctl != "" {
		binds = append(binds, sandbox.Bind{Source: gangctl, Access: sandbox.Access{Execute: true}, Optional: true})
	}
	return binds
}

// meetingBinds shows the places where the task meets other processes of the node.
func (t Task) meetingBinds(setup Setup) []sandbox.Bind {
	writable := sandbox.Access{Write: true}
	switch {
	case t.UsesMPS():
		// The daemon and its clients meet in both.
		return []sandbox.Bind{{Source: t.Plugin.MPS.PipeDir(), Access: writable}, {Source: "/dev/shm", Target: "/dev/shm", Access: writable}}
	case setup.Cohort.ID != "":
		return []sandbox.Bind{{Source: setup.Cohort.ShmDir(), Target: "/dev/shm", Access: sandbox.Access{Write: true, Execute: true}}}
	}
	return nil
}

func (t Task) unveiled() ([]sandbox.Bind, error) {
	if len(t.Config.Unveil) > 0 && !t.Plugin.UnveilByTask {
		return nil, errors.New("the task's unveil list needs unveil_by_task = true in the plugin's config on this node")
	}
	operator, operatorErr := config.Unveil("unveil_paths", t.Plugin.UnveilPaths, sandbox.Trusted)
	for i := range operator {
		operator[i].Optional = true // One config can serve unlike nodes.
	}
	job, jobErr := config.Unveil("unveil", t.Config.Unveil, sandbox.Untrusted)
	return append(operator, job...), errors.Join(operatorErr, jobErr)
}

// showsWritable reports whether the node has a folder, and the task is shown it for writing at its own path.
func (t Task) showsWritable(dir string) bool {
	// Both errors keep the task from starting, and are reported then.
	unveiled, _ := t.unveiled()
	mounts, _ := t.mounts()
	shows := func(b sandbox.Bind) bool { return b.Access.Write && sandbox.Within(dir, cmp.Or(b.Target, b.Source)) }
	if !filepath.IsAbs(dir) {
		return false
	}
	if slices.ContainsFunc(mounts, shows) {
		return true
	}
	if !slices.ContainsFunc(unveiled, shows) {
		return false
	}
	// NFS may not let root look.
	_, err := os.Stat(dir)
	return err == nil || errors.Is(err, os.ErrPermission)
}

// hidden lists the other allocations, the agent's data and config, and the host's processes.
func (t Task) hidden() []string {
	allocRoot := filepath.Dir(t.Nomad.GetAllocDir())
	hidden := []string{
		allocRoot, filepath.Join(t.Dir(), "private"), "/proc",
		"/etc/nomad", "/etc/nomad.d", "/etc/consul.d", "/etc/vault.d",
	}
	return slices.Concat(hidden, t.AgentPaths, t.Plugin.HidePaths)
}
