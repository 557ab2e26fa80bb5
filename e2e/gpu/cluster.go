package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/localcluster"
)

const mpsControl = "nvidia-cuda-mps-control"

// setup is how a cluster's driver differs from its defaults.
type setup struct {
	noHardLimit, noIsolation, mps bool
}

// startFirstCluster finds the best isolation that the machine allows, by trying each level.
func (k *kit) startFirstCluster(ctx context.Context) (err error) {
	levels := []string{"required", "partial", "none"}
	switch {
	case k.isolation != "":
		levels, k.lessIsolation = []string{k.isolation}, "set by CARAVAN_TEST_ISOLATION"
	case os.Getenv(rootProblemKey) != "":
		levels, k.lessIsolation = []string{"none"}, os.Getenv(rootProblemKey)
	case os.Geteuid() != 0:
		levels, k.lessIsolation = []string{"none"}, "it needs root"
	}
	for _, k.level = range levels {
		refusal := new(localcluster.IsolationError)
		if err = k.use(ctx, setup{}); !errors.As(err, &refusal) {
			break
		}
		k.lessIsolation = refusal.Cause
	}
	if err != nil {
		return err
	}
	if k.node, err = k.readNode(ctx); err != nil {
		return errors.Join(err, k.stopCluster())
	}
	return nil
}

func (k *kit) isolated() bool { return k.level != "none" }

// use starts a cluster with the setup, unless the present one has it.
func (k *kit) use(ctx context.Context, s setup) (err error) {
	s.noIsolation = s.noIsolation && k.isolated()
	if k.cluster != nil && k.setup == s {
		return nil
	}
	if err := k.stopCluster(); err != nil {
		return err
	}
	k.setup = s
	// With ACLs on, the machine's other users can't run tasks through it.
	k.cluster, err = localcluster.Start(ctx, localcluster.Config{
		Dir: filepath.Join(k.dir, k.newName("cluster")), Programs: k.programs, Nodes: []localcluster.NodeSpec{k.nodeSpec(s)},
		ACL: true, AwaitLeader: true,
	})
	return err
}

func (k *kit) nodeSpec(s setup) localcluster.NodeSpec {
	node := localcluster.RealNode(k.offer())
	if k.useBusy || !inHostPIDNamespace() {
		node.DeviceConfig += "foreign_memory_limit = \"off\"\n"
	}
	if k.standIns != "" {
		devRoot := fmt.Sprintf("dev_root = %q\n", filepath.Join(k.standIns, "dev"))
		node.DeviceConfig, node.DriverConfig = node.DeviceConfig+devRoot, devRoot
	}
	if k.isolated() && !s.noIsolation {
		node.Confine(k.level, k.unveiled())
		// The Python of a user who ran sudo may be closed to others.
		if uid, _, ok := localcluster.Sudoer(); ok {
			node.DriverConfig += fmt.Sprintf("default_user = \"%d\"\n", uid)
		}
	}
	if s.noHardLimit {
		node.DriverConfig += "hard_limit = false\n"
	}
	if s.mps {
		node.DriverConfig += fmt.Sprintf("mps {\nenabled = true\ndir = %q\n}\n", k.mpsDir())
	}
	return node
}

// unveiled returns what isolated tasks need besides the system's folders.
func (k *kit) unveiled() []string {
	var entries []string
	for _, path := range outermost(slices.Concat([]string{k.tool("")}, k.python.Prefixes, k.python.Path, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")))) {
		if path == k.standIns {
			entries = append(entries, "rwx:"+path) // They keep their state there.
		} else {
			entries = append(entries, "rx:"+path)
		}
	}
	return entries
}

// outermost drops the paths that are relative, or the root, or within /usr or another of them.
func outermost(paths []string) []string {
	var kept []string
	for _, path := range slices.Sorted(slices.Values(paths)) {
		path = filepath.Clean(path)
		if filepath.IsAbs(path) && path != "/" && !withinAny(path, append([]string{"/usr"}, kept...)) {
			kept = append(kept, path)
		}
	}
	return kept
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") })
}

func (k *kit) readNode(ctx context.Context) (*api.Node, error) {
	node, _, err := k.cluster.API.Nodes().Info(k.cluster.Nodes[0].ID, query(ctx))
	return node, err
}

func query(ctx context.Context) *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }

func (k *kit) mpsDir() string { return filepath.Join(k.dir, "mps") }

// stopCluster also ends the tasks, and the MPS daemon, which outlives its agent.
func (k *kit) stopCluster() (err error) {
	if k.cluster != nil {
		err = k.cluster.Stop()
	}
	if k.setup.mps {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		quit := exec.CommandContext(ctx, mpsControl)
		quit.Env, quit.Stdin = append(os.Environ(), "CUDA_MPS_PIPE_DIRECTORY="+filepath.Join(k.mpsDir(), "pipe")), strings.NewReader("quit\n")
		_ = quit.Run() // It may never have started.
	}
	k.cluster, k.setup, k.jobs = nil, setup{}, nil
	return err
}
