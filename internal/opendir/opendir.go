// Package opendir makes folders that every user can enter.
package opendir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Make makes a folder and its missing parents, whatever the umask. Those that exist keep their modes.
func Make(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := Make(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}
