//go:build !linux

package tasks

// adoptOrphans does nothing, since members run only under our driver, which is for Linux.
func adoptOrphans() {}
