package localcluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"caravan/internal/localcluster/proctree"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroupsUnder returns dir and the cgroups below it, children first.
func cgroupsUnder(dir string) []string {
	var paths []string
	// Cgroups come and go during the walk.
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	slices.Reverse(paths)
	return paths
}

// removeAllocCgroups removes the cgroups that are named after the given allocations.
func removeAllocCgroups(allocIDs []string) error {
	if len(allocIDs) == 0 {
		return nil
	}
	var err error
	for _, path := range cgroupsUnder(cgroupRoot) {
		if slices.ContainsFunc(allocIDs, func(id string) bool { return strings.Contains(path, id) }) {
			err = errors.Join(err, removeCgroup(path))
		}
	}
	return err
}

func removeCgroup(path string) error {
	deadline := time.Now().Add(stopTimeout)
	for {
		err := unix.Rmdir(path)
		if err == nil || errors.Is(err, unix.ENOENT) {
			return nil
		}
		if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return fmt.Errorf("remove the cgroup %s: %w", path, err)
		}
		members, _ := os.ReadFile(filepath.Join(path, "cgroup.procs")) // The next Rmdir reports a failure.
		for field := range strings.FieldsSeq(string(members)) {
			if pid, _ := strconv.Atoi(field); pid > 0 {
				proctree.SignalAll([]int{pid}, syscall.SIGKILL)
			}
		}
		time.Sleep(pollInterval)
	}
}

// shareCgroups takes a shared lock on the parent cgroups that Nomad makes, as root, for all
// agents of the machine. It returns nil where Nomad makes none.
func shareCgroups() *os.File {
	if os.Geteuid() != 0 {
		return nil
	}
	lock, err := os.Open(cgroupRoot)
	if err != nil {
		return nil
	}
	if unix.Flock(int(lock.Fd()), unix.LOCK_SH) != nil {
		lock.Close()
		return nil
	}
	return lock
}

// releaseCgroups removes Nomad's empty parent cgroups, unless another cluster or agent needs them.
func releaseCgroups(lock *os.File) {
	defer lock.Close()
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil || slices.ContainsFunc(proctree.List(), isNomad) {
		return
	}
	parents, _ := filepath.Glob(cgroupRoot + "/*/nomad") // The pattern is well-formed.
	for _, parent := range append(parents, cgroupRoot+"/nomad.slice") {
		for _, path := range cgroupsUnder(parent) {
			_ = unix.Rmdir(path) // One that is in use isn't ours.
		}
	}
}

func isNomad(process proctree.Process) bool {
	args := process.Args()
	return strings.HasPrefix(filepath.Base(args[0]), "nomad") && len(args) > 1 && slices.Contains([]string{"agent", "executor"}, args[1])
}
