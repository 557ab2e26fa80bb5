package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Sudoer returns the user who became root through sudo, if one did.
func Sudoer() (uid, gid int, ok bool) {
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	return uid, gid, os.Geteuid() == 0 && uidErr == nil && gidErr == nil && uid > 0
}

// CheckRoot returns why a Nomad client could not run as root here, as in most containers. It
// returns nil for any other user, whose client needs neither mounts nor cgroups.
func CheckRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	if err := tryMount(); err != nil {
		return fmt.Errorf("root can't mount file systems here (%w)", err)
	}
	if lacksControllers() {
		return nil
	}
	for _, dir := range []string{cgroupRoot + "/memory", cgroupRoot} {
		if !exists(dir + "/cgroup.procs") {
			continue
		}
		if err := unix.Access(dir+"/cgroup.procs", unix.W_OK); err != nil {
			return fmt.Errorf("root can't change the cgroups here (%w)", err)
		}
	}
	// Below v2's real root, which has no type, a cgroup with processes can't pass controllers on.
	processes, _ := os.ReadFile(cgroupRoot + "/cgroup.procs") // Without the file there are no v2 cgroups.
	if exists(cgroupRoot+"/cgroup.type") && strings.TrimSpace(string(processes)) != "" {
		return errors.New("root can't divide this container's cgroup, which has processes in it")
	}
	return nil
}

// lacksControllers reports whether cgroup v2 offers so little that Nomad does without it.
func lacksControllers() bool {
	offered, err := os.ReadFile(cgroupRoot + "/cgroup.controllers")
	return err == nil && slices.ContainsFunc([]string{"cpuset", "cpu", "io", "memory", "pids"}, func(needed string) bool {
		return !slices.Contains(strings.Fields(string(offered)), needed)
	})
}

func tryMount() error {
	dir, err := os.MkdirTemp("", "caravan-mount-")
	if err != nil {
		return nil // That says nothing of mounts, and whoever needs the folder reports it.
	}
	defer os.Remove(dir)
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
		return err
	}
	return unix.Unmount(dir, unix.MNT_DETACH)
}

// RerunWithoutRoot runs this program again as the user who ran sudo, or else as nobody, and returns its
// exit status. It is for where CheckRoot fails. The new process keeps root's access to files, since our
// programs may be in root's folders; the driver takes that from tasks. It gets the further KEY=VALUE
// entries, and SIGTERM when ctx ends.
func RerunWithoutRoot(ctx context.Context, env ...string) (int, error) {
	const nobody = 65534
	who := &syscall.Credential{Uid: nobody, Gid: nobody}
	if uid, gid, ok := Sudoer(); ok {
		who = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	// Until it has started, the process can't enter root's folders, where this program may be.
	cmd := exec.CommandContext(ctx, "/proc/self/exe")
	cmd.Args = os.Args
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	// A group of its own keeps a Ctrl-C from reaching it twice.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: who, Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_DAC_OVERRIDE, 0, 0, 0); held == 1 {
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_DAC_OVERRIDE}
	}
	// Pdeathsig fires when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return 0, fmt.Errorf("run as the user %d: %w", who.Uid, err)
	}
	return cmd.ProcessState.ExitCode(), nil
}
