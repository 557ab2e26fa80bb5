// Package gputest compiles a stand-in for NVIDIA's libnvidia-ml.so.1, so that tests run the real
// cgo path without a GPU, and lets them steer it while programs use it.
//
// A process binds to the first NVML that it loads for good. Tests that open the stand-in in their
// own process must therefore share one, made by Build in TestMain.
package gputest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// StandIn is a compiled library and its state.
type StandIn struct {
	// Dir holds the library. With it in LD_LIBRARY_PATH a program needs no other setting.
	Dir string

	mu    sync.Mutex
	state State
}

// New returns a stand-in with the GPUs, which any user can load. It lasts as long as the test.
func New(t testing.TB, gpus []GPU, options ...Option) *StandIn {
	t.Helper()
	s, err := Build(options...)
	require.NoError(t, err)
	t.Cleanup(s.Remove)
	s.Update(t, func(state *State) { state.GPUs = gpus })
	return s
}

// Build returns a stand-in without GPUs. The caller removes it.
func Build(options ...Option) (*StandIn, error) {
	dir, err := os.MkdirTemp("", "nvml-")
	if err != nil {
		return nil, err
	}
	s := &StandIn{Dir: dir}
	err = cmp.Or(os.Chmod(dir, 0o755), os.Mkdir(s.Claims(), 0o755), os.Chmod(s.Claims(), 0o777),
		s.write(), s.compileNVML(options))
	if err != nil {
		s.Remove()
		return nil, fmt.Errorf("build the stand-in for NVML: %w", err)
	}
	return s, nil
}

// Remove deletes the stand-in's files.
func (s *StandIn) Remove() { _ = os.RemoveAll(s.Dir) }

// Library returns the library's path.
func (s *StandIn) Library() string { return filepath.Join(s.Dir, "libnvidia-ml.so.1") }

// Claims returns a folder in which a process takes GPU memory by itself, with a file named after
// its PID that has lines of "UUID MIB". In a shell: echo "$CUDA_VISIBLE_DEVICES 512" > DIR/$$.
func (s *StandIn) Claims() string { return filepath.Join(s.Dir, "claims") }

// Update changes the state. Every call into the library that starts later sees the change.
func (s *StandIn) Update(t testing.TB, change func(*State)) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
	require.NoError(t, s.write())
}

// UpdateGPU is Update for one GPU.
func (s *StandIn) UpdateGPU(t testing.TB, index int, change func(*GPU)) {
	t.Helper()
	s.Update(t, func(state *State) { change(&state.GPUs[index]) })
}

func (s *StandIn) write() error {
	path := filepath.Join(s.Dir, "state")
	if err := os.WriteFile(path+".new", s.state.encode(), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
