package localcluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"caravan/internal/localcluster/proctree"
	"caravan/internal/names"
)

// mountsUnder returns the mount points below dir, the newest first.
func mountsUnder(dir string) ([]string, error) {
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return nil, err
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var points []string
	for line := range strings.Lines(string(table)) {
		if point := unescape.Replace(strings.Split(line, " ")[1]); strings.HasPrefix(point, dir+"/") {
			points = append(points, point)
		}
	}
	slices.Reverse(points)
	return points, nil
}

// unmountUnder removes what clients running as root mount for their tasks.
func unmountUnder(dir string) error {
	points, err := mountsUnder(dir)
	for _, point := range points {
		// A mount that was propagated goes with its peer, and is then no mount point any more.
		if failure := unix.Unmount(point, unix.MNT_DETACH); failure != nil && !errors.Is(failure, unix.EINVAL) {
			err = errors.Join(err, fmt.Errorf("unmount %s: %w", point, failure))
		}
	}
	return err
}

// removeSharedMemory removes the folders that drivers under dir made for gang_ipc, and had no time to remove.
func removeSharedMemory(dir string) (err error) {
	folders, _ := filepath.Glob(names.SharedMemoryPrefix + "*") // The pattern is well-formed.
	for _, folder := range folders {
		if owner, _ := os.Readlink(filepath.Join(folder, names.SharedMemoryOwner)); proctree.IsWithin(owner, dir) {
			err = errors.Join(err, os.RemoveAll(folder))
		}
	}
	return err
}
