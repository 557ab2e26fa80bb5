package state

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const formatVersion = 1

type envelope[T any] struct {
	Version int `json:"v"`
	Value   T   `json:"value"`
}

// load reads a file of dir. found is false if there is none.
func load[T any](dir *os.Root, name string) (value T, found bool, err error) {
	data, err := dir.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	}
	var stored envelope[T]
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err == nil && stored.Version != formatVersion {
		err = fmt.Errorf("format %d is unknown to this driver; upgrade it", stored.Version)
	}
	if err != nil {
		return value, true, fmt.Errorf("read %s/%s: %w", dir.Name(), name, err)
	}
	return stored.Value, true, nil
}

// replace writes a file whole or not at all. A power cut may lose or empty it.
func replace[T any](dir *os.Root, name string, value T) error {
	temp, err := writeTemp(dir, value, false)
	if err != nil {
		return err
	}
	return dir.Rename(temp, name)
}

// claim durably gives name to owner unless it is taken, and returns who has it.
func claim(dirPath, name, owner string) (string, error) {
	dir, err := os.OpenRoot(dirPath)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	temp, err := writeTemp(dir, owner, true)
	if err != nil {
		return "", err
	}
	err = errors.Join(dir.Link(temp, name), dir.Remove(temp))
	if errors.Is(err, fs.ErrExist) {
		holder, _, err := load[string](dir, name)
		return holder, err
	}
	if err != nil {
		return "", err
	}
	entries, err := dir.Open(".")
	if err != nil {
		return "", err
	}
	return owner, errors.Join(entries.Sync(), entries.Close())
}

func writeTemp[T any](dir *os.Root, value T, durable bool) (string, error) {
	name := "tmp-" + rand.Text()
	f, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	err = json.NewEncoder(f).Encode(envelope[T]{formatVersion, value})
	if err == nil && durable {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = dir.Remove(name)
	}
	return name, err
}

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

// lock waits until it alone holds a folder. Closing the result lets go.
func lock(path string) (io.Closer, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}
