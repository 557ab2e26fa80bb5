//go:build !linux

package step

import "syscall"

// attributes give a step a process group of its own, so that all it starts can be ended with it.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
