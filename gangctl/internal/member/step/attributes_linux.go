package step

import "syscall"

// ProcessAttributes gives a step a process group of its own, so that all it starts can be ended with it.
// Its first process also ends if this one is killed, since a resumed run would start it again.
// The kernel ties that to the starting thread, which Go ends only if a goroutine has locked it.
func ProcessAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
