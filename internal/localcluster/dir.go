package localcluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"caravan/internal/opendir"
)

// lockFile is locked while a cluster runs. It also marks "state", "logs" and "env" beside it as ours.
const lockFile = ".caravan-cluster"

// claimDir locks the cluster's folder, and clears away an earlier cluster, however that ended.
func (c *Cluster) claimDir() error {
	dir, err := makeRealDir(c.config.Dir)
	if err != nil {
		return fmt.Errorf("make the cluster's folder: %w", err)
	}
	c.config.Dir = dir
	folders := []string{c.statePath(), c.LogDir()}
	lockPath := filepath.Join(dir, lockFile)
	for _, path := range append(folders, c.envFile()) {
		if exists(path) && !exists(lockPath) {
			return fmt.Errorf("%s is in the way, and no local cluster made it; choose another folder", path)
		}
	}
	lock, err := os.OpenFile(lockPath, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return fmt.Errorf("lock the cluster's folder: %w", err)
	}
	c.held = append(c.held, lock)
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return fmt.Errorf("another cluster is running in %s: %w", dir, err)
	}
	if err := c.sweep(); err != nil {
		return fmt.Errorf("clear away the last cluster in %s: %w", dir, err)
	}
	if err := os.RemoveAll(c.envFile()); err != nil {
		return err
	}
	for _, folder := range folders {
		if err := errors.Join(RemoveAll(folder), os.Mkdir(folder, 0o755)); err != nil {
			return err
		}
	}
	return os.Mkdir(c.statePath("sockets"), 0o755)
}

// makeRealDir returns the path as the kernel reports it in mount tables.
func makeRealDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	// Under sudo, the user who reads the env file is not the one who makes its folder.
	if err := opendir.Make(dir); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// RemoveAll removes a stopped cluster's folder, also where tasks left read-only folders in it.
// It refuses while anything is mounted there, since that may be a host volume.
func RemoveAll(dir string) error {
	if mounts, err := mountsUnder(dir); err != nil || len(mounts) > 0 {
		return errors.Join(fmt.Errorf("remove %s: it may still have mounts: %v", dir, mounts), err)
	}
	if os.RemoveAll(dir) == nil {
		return nil
	}
	// Whatever can't be opened up is reported by the second attempt.
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
