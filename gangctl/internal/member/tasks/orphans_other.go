//go:build !linux

package tasks

// Members run only under our driver, which is for Linux. Elsewhere orphans go to init.

func adoptOrphans() {}

func children() []int { return nil }
