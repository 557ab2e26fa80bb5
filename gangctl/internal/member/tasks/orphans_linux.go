package tasks

import "golang.org/x/sys/unix"

// adoptOrphans makes this process the parent of every descendant that loses its own, even of a daemon.
func adoptOrphans() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Linux has had it since 3.4.
}
