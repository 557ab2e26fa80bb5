package batch

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// linkToMemory makes path a link to a file in memory, which lasts as long as this process.
func linkToMemory(path, content string) error {
	fd, err := unix.MemfdCreate("slurm_script", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	target := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)
	if err := os.WriteFile(target, []byte(content), 0o700); err != nil {
		return err
	}
	return os.Symlink(target, path)
}
