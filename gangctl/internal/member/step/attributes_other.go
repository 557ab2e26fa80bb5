//go:build !linux

package step

import "syscall"

// processAttributes gives a step a process group of its own, so that all it starts can be ended with it.
func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
