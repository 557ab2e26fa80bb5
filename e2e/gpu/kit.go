package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sys/unix"

	"caravan/internal/localcluster"
	"caravan/internal/names"
)

//go:embed programs/work.py
var workScript []byte

// kit is one run of the checks.
type kit struct {
	options
	programs localcluster.Programs
	cards    []card
	python   python
	// dir holds the tasks' programs, and a folder for each cluster.
	dir string

	// level is the driver's isolation, and lessIsolation says why that isn't "required".
	level, lessIsolation string
	// node is the first cluster's, as it was at the start.
	node *api.Node

	// cluster is nil or runs with setup.
	cluster *localcluster.Cluster
	setup   setup
	// jobs are those that the present check has started, and serial counts all clusters and jobs.
	jobs   []*job
	serial int
}

// newKit looks at the machine, and puts the tasks' programs where every user can run them.
func newKit(ctx context.Context, o options) (k *kit, err error) {
	unix.Umask(0o022) // Tasks may run as another user.
	k = &kit{options: o}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	bin := filepath.Join(filepath.Dir(self), "bin")
	if err := k.setEnv(bin); err != nil {
		return nil, err
	}
	if k.programs, err = localcluster.FindPrograms(filepath.Join(bin, "gangctl")); err != nil {
		return nil, err
	}
	if err := k.findCards(ctx); err != nil {
		return nil, err
	}
	if k.python, err = k.findPython(ctx); err != nil {
		return nil, err
	}
	cudahold, err := os.ReadFile(filepath.Join(bin, "cudahold"))
	if err != nil {
		return nil, err
	}
	if k.dir, err = os.MkdirTemp("", "caravan-gpu-"); err != nil {
		return nil, err
	}
	err = cmp.Or(
		os.Chmod(k.dir, 0o755), os.Mkdir(k.tool(""), 0o755), os.WriteFile(k.hiddenFile(), nil, 0o644),
		os.WriteFile(k.tool("cudahold"), cudahold, 0o755), os.WriteFile(k.tool("work.py"), workScript, 0o644),
	)
	if err == nil && unix.Access(k.tool("cudahold"), unix.X_OK) != nil {
		err = fmt.Errorf("programs can't run from %s; set TMPDIR to another folder", os.TempDir())
	}
	if err != nil {
		return nil, errors.Join(err, k.removeFiles())
	}
	// FindGPUs has taken it into account, and the agents have no use for it.
	return k, os.Unsetenv(names.EnvCUDADevices)
}

// setEnv points this process and its children at the kit's Nomad, and at the stand-ins.
func (k *kit) setEnv(bin string) (err error) {
	if err := os.Setenv("NOMAD_BIN", cmp.Or(os.Getenv("NOMAD_BIN"), filepath.Join(bin, "nomad"))); err != nil || k.standIns == "" {
		return err
	}
	if k.standIns, err = filepath.Abs(k.standIns); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(k.standIns, "libnvidia-ml.so.1")); err != nil {
		return fmt.Errorf("-stand-ins: %w", err)
	}
	return errors.Join(os.Setenv("LD_LIBRARY_PATH", k.standIns), os.Setenv("PATH", k.standIns+":"+os.Getenv("PATH")))
}

// tool returns the path of a program for tasks.
func (k *kit) tool(name string) string { return filepath.Join(k.dir, "tools", name) }

// hiddenFile is one that every user may read, and that no isolated task is shown.
func (k *kit) hiddenFile() string { return filepath.Join(k.dir, "hidden") }

func (k *kit) removeFiles() error { return localcluster.RemoveAll(k.dir) }

// newName returns a name for a job or a cluster that no other has.
func (k *kit) newName(kind string) string {
	k.serial++
	return fmt.Sprint(kind, "-", k.serial)
}
