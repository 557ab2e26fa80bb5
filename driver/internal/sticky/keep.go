package sticky

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"caravan/driver/internal/state"
)

// Nomad spares an ended allocation's folder only while it has placed a replacement. Between two attempts
// there is none, and a client that is short of disk collects the folder at once. So the driver keeps
// hard links to the data, which take no room while the folder is there.

// Keep links an allocation's data into its KeptDir, unless one of its commands still runs.
func Keep(store state.Store, alloc state.Alloc) error {
	lock, err := store.LockTakeovers()
	if err != nil {
		return err
	}
	defer lock.Close()
	if slices.ContainsFunc(alloc.Tasks(), commandRuns) {
		return nil
	}
	// The copy gets its name only once it is whole.
	partial := alloc.KeptDir() + ".partial"
	if err := errors.Join(Drop(alloc), os.RemoveAll(partial), os.MkdirAll(partial, 0o700)); err != nil {
		return err
	}
	folders, err := dataFolders(alloc.NomadDir())
	for _, folder := range folders {
		err = errors.Join(err, linkFolder(filepath.Join(alloc.NomadDir(), folder), filepath.Join(partial, folder)))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	return os.Rename(partial, alloc.KeptDir())
}

// Drop removes what Keep has linked, which a command that starts makes stale.
func Drop(alloc state.Alloc) error { return os.RemoveAll(alloc.KeptDir()) }

func commandRuns(task state.Task) bool {
	_, ran, _ := task.Run()
	_, exited, _ := task.Exit()
	return ran && !exited
}

func linkFolder(from, to string) error {
	source, err := openFolder(unix.AT_FDCWD, from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return unlessNoFolder(err)
	}
	defer source.Close()
	return link(source, to)
}

// link makes a folder like source, with a hard link to each of its files. It follows no symbolic link.
func link(source *os.File, to string) error {
	var info unix.Stat_t
	entries, err := source.ReadDir(0)
	if err := errors.Join(err, unix.Fstat(int(source.Fd()), &info), os.MkdirAll(to, 0o700)); err != nil {
		return err
	}
	for _, entry := range entries {
		target := filepath.Join(to, entry.Name())
		if !entry.IsDir() {
			if err := unix.Linkat(int(source.Fd()), entry.Name(), unix.AT_FDCWD, target, 0); err != nil {
				return &fs.PathError{Op: "link", Path: entry.Name(), Err: err}
			}
			continue
		}
		child, err := openFolder(int(source.Fd()), entry.Name())
		if err != nil {
			return err
		}
		if err := errors.Join(link(child, target), child.Close()); err != nil {
			return err
		}
	}
	return errors.Join(os.Chown(to, int(info.Uid), int(info.Gid)), unix.Chmod(to, info.Mode&^unix.S_IFMT))
}
