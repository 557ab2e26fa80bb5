//go:build !linux

package step

import "syscall"

// ProcessAttributes gives a step a process group of its own, so that all it starts can be ended with it.
func ProcessAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
