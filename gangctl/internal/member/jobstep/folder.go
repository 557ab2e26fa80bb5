package jobstep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"caravan/gangctl/internal/member/step"
)

const (
	socketName   = "steps.sock"
	stoppingName = "stopping"
)

// Folder is where a member keeps what only the job's own processes may read. Nomad's API shows nobody the files there.
// It outlasts each task of an array.
type Folder string

// FolderOf returns that of the member whose environment is env.
func FolderOf(env step.Env) Folder {
	return Folder(filepath.Join(env.Get("NOMAD_SECRETS_DIR"), "slurm"))
}

// Path returns that of a file in the folder.
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

// Prepare makes the folder, and removes what an earlier Server has left.
func (f Folder) Prepare() error {
	if !filepath.IsAbs(string(f)) {
		return errors.New("NOMAD_SECRETS_DIR is not set")
	}
	for _, name := range []string{socketName, stoppingName} {
		if err := os.Remove(f.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.MkdirAll(string(f), 0o700)
}

// Stopping reports whether the member has been told to stop. It is so before any process gets the signal.
func (f Folder) Stopping() bool {
	_, err := os.Lstat(f.Path(stoppingName))
	return err == nil
}

// withSocket calls use with a path of the socket. The real one may be longer than a socket's address can be.
func (f Folder) withSocket(use func(path string) error) error {
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}

func (f Folder) listen() (listener *net.UnixListener, err error) {
	err = f.withSocket(func(path string) error {
		if listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path}); err == nil {
			listener.SetUnlinkOnClose(false)
		}
		return err
	})
	return listener, err
}

func (f Folder) dial(ctx context.Context) (conn net.Conn, err error) {
	err = f.withSocket(func(path string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}
