package supervisor

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func (s Spec) namespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true}
	if s.Sandbox == nil {
		return attr
	}
	attr.Cloneflags = unix.CLONE_NEWNS
	if s.Sandbox.Private {
		attr.Cloneflags |= unix.CLONE_NEWPID
	}
	if s.Sandbox.PrivateShm && s.IPCNS == nil {
		attr.Cloneflags |= unix.CLONE_NEWIPC
	}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	return attr
}

// startInNamespaces starts cmd in the namespaces that the task shares with others.
func (s Spec) startInNamespaces(cmd *exec.Cmd) error {
	if s.NetNS == "" && s.IPCNS == nil {
		return cmd.Start()
	}
	return onSpareThread(func() error {
		if s.IPCNS != nil {
			if err := unix.Setns(int(s.IPCNS.Fd()), unix.CLONE_NEWIPC); err != nil {
				return fmt.Errorf("enter the gang's IPC namespace: %w", err)
			}
		}
		if s.NetNS != "" {
			if err := enterNetwork(s.NetNS); err != nil {
				return fmt.Errorf("enter the network namespace %s: %w", s.NetNS, err)
			}
		}
		return cmd.Start()
	})
}

func enterNetwork(path string) error {
	ns, err := os.Open(path)
	if err != nil {
		return err
	}
	defer ns.Close()
	return unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET)
}

// spreadPIDs makes a new PID namespace count on from the task's part of all process IDs. Tasks that
// share /dev/shm would otherwise have equal ones, and libraries name their files there after them.
// A kernel built without checkpoint support can't do this, and the task runs all the same.
func (s Spec) spreadPIDs() {
	if s.PIDPart == 0 || os.Getpid() != 1 {
		return
	}
	text, _ := os.ReadFile("/proc/sys/kernel/pid_max")
	if most, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		_ = os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(strconv.Itoa(most/s.PIDParts*s.PIDPart)), 0)
	}
}
