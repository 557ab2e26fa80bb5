package sticky

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"caravan/internal/gate"
	"caravan/internal/names"
)

// sharedFolder lies beside the tasks' folders in that of an allocation.
const sharedFolder = "alloc"

// dataFolders returns alloc/data and each task's local, relative to an allocation's folder.
func dataFolders(allocDir string) (folders []string, err error) {
	entries, err := os.ReadDir(allocDir)
	for _, entry := range entries {
		switch {
		case !entry.IsDir() || entry.Name() == names.GateTask || entry.Name() == names.KeepTask:
		case entry.Name() == sharedFolder:
			folders = append(folders, path.Join(sharedFolder, "data"))
		default:
			folders = append(folders, path.Join(entry.Name(), "local"))
		}
	}
	return folders, err
}

// moveData moves the dataFolders from one allocation's folder to another's, and returns those of
// them from which it moved anything. It goes on after a failure.
func moveData(oldAlloc, newAlloc string) (moved []string, err error) {
	folders, err := dataFolders(oldAlloc)
	for _, folder := range folders {
		parent, name := path.Split(folder)
		count, moveErr := moveFolder(filepath.Join(oldAlloc, parent), filepath.Join(newAlloc, parent), name)
		if count > 0 {
			moved = append(moved, folder)
		}
		err = errors.Join(err, moveErr)
	}
	return moved, err
}

// moveFolder moves what is in a folder of oldParent. The folder itself stays, since a task of the
// new allocation may already have its own mounted. Only the parents' paths are out of tasks' reach.
func moveFolder(oldParent, newParent, name string) (count int, err error) {
	from, err := openFolder(unix.AT_FDCWD, filepath.Join(oldParent, name))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer from.Close()
	if name == path.Dir(gate.EnvCopy) {
		_ = unix.Unlinkat(int(from.Fd()), path.Base(gate.EnvCopy), 0) // It describes the old attempt.
	}
	// Nomad makes a task's folders only when its turn comes. It then sets their owners and modes.
	for _, dir := range []string{newParent, filepath.Join(newParent, name)} {
		if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return 0, err
		}
	}
	to, err := openFolder(unix.AT_FDCWD, filepath.Join(newParent, name))
	if err != nil {
		return 0, err
	}
	defer to.Close()
	return merge(from, to)
}

// merge renames into one folder the entries of another that it lacks, merges the folders that both
// have, and gives it the other's owner and mode. It returns the number of renames.
func merge(from, to *os.File) (count int, err error) {
	entries, err := from.Readdirnames(0)
	for _, name := range entries {
		renamed, entryErr := moveEntry(from, to, name)
		count += renamed
		if err == nil {
			err = entryErr
		}
	}
	var old unix.Stat_t
	if statErr := unix.Fstat(int(from.Fd()), &old); statErr != nil {
		return count, errors.Join(err, statErr)
	}
	return count, errors.Join(err, to.Chown(int(old.Uid), int(old.Gid)), unix.Fchmod(int(to.Fd()), old.Mode&^unix.S_IFMT))
}

func moveEntry(from, to *os.File, name string) (count int, err error) {
	err = renameUnlessTaken(int(from.Fd()), int(to.Fd()), name)
	if err == nil {
		return 1, nil
	}
	if !errors.Is(err, unix.EEXIST) {
		return 0, fmt.Errorf("move %q: %w", name, err)
	}
	oldChild, err := openFolder(int(from.Fd()), name)
	if err != nil {
		return 0, unlessNoFolder(err)
	}
	defer oldChild.Close()
	newChild, err := openFolder(int(to.Fd()), name)
	if err != nil {
		return 0, unlessNoFolder(err)
	}
	defer newChild.Close()
	return merge(oldChild, newChild)
}

// unlessNoFolder drops the error of finding a file or a link. What the new allocation has then wins.
func unlessNoFolder(err error) error {
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return err
}

func renameUnlessTaken(from, to int, name string) error {
	err := unix.Renameat2(from, name, to, name, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
		return err
	}
	// NFS and older ZFS lack that flag.
	if unix.Fstatat(to, name, &unix.Stat_t{}, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return unix.EEXIST
	}
	return unix.Renameat(from, name, to, name)
}

// openFolder refuses a link in the last place of name.
func openFolder(parent int, name string) (*os.File, error) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open the folder", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}
