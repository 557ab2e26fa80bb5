package supervisor

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// fork starts a command with the task's user, limits and environment. A child takes these
// from the thread that forks it, so none of the command runs outside them.
func (f *family) fork(argv []string, stdio []*os.File, tty bool) (pid int, err error) {
	program, err := f.spec.program(argv[0])
	if err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{
		Dir: f.spec.Dir, Env: f.spec.Env, Files: []uintptr{stdio[0].Fd(), stdio[1].Fd(), stdio[2].Fd()},
		Sys: &syscall.SysProcAttr{Setpgid: !tty, Setsid: tty, Setctty: tty},
	}
	if user := f.spec.User; user != nil {
		attr.Sys.Credential = &syscall.Credential{Uid: user.UID, Gid: user.GID, Groups: user.Groups}
	}
	err = onSpareThread(func() error {
		if err := errors.Join(f.door.Prepare(attr.Sys), f.spec.dropPrivileges()); err != nil {
			return err
		}
		preferCPUs(f.spec.CPUs)
		pid, err = syscall.ForkExec(program, argv, attr)
		return f.spec.explain(err)
	})
	if err != nil {
		return 0, fmt.Errorf("run %s in %s: %w", program, f.spec.Dir, err)
	}
	return pid, nil
}

// onSpareThread runs work on a thread that ends afterwards, and is not the main one.
func onSpareThread(work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- work()
			return
		}
		defer runtime.UnlockOSThread()
		result <- onSpareThread(work)
	}()
	return <-result
}

// preferCPUs does nothing if the cgroup allows none of cpus.
func preferCPUs(cpus []int) {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	if set.Count() > 0 {
		_ = unix.SchedSetaffinity(0, &set)
	}
}

func (s Spec) dropPrivileges() error {
	// An unprivileged supervisor was lent a capability to make its mounts.
	_ = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
	if !s.Confine {
		return nil
	}
	kept := []uintptr{
		unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_KILL,
		unix.CAP_SETGID, unix.CAP_SETUID, unix.CAP_NET_BIND_SERVICE,
	}
	for capability := range uintptr(64) {
		if slices.Contains(kept, capability) {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil && !errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}
