// Package mps keeps NVIDIA's Multi-Process Service running, and sets tasks' limits under it.
package mps

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"caravan/internal/booking"
	"caravan/internal/opendir"
)

const (
	envPipeDir = "CUDA_MPS_PIPE_DIRECTORY"
	timeout    = 5 * time.Second
)

// Config is the mps block of the plugin's config.
type Config struct {
	Enabled bool `hcl:"enabled"`
	// Control is NVIDIA's control program.
	Control string `hcl:"control"`
	// Dir holds the daemon's pipes and logs.
	Dir string `hcl:"dir"`
	// MultiUser lets tasks of different users share a GPU at the same time.
	MultiUser bool `hcl:"multi_user"`
}

// DefaultConfig has MPS off.
func DefaultConfig() Config {
	return Config{Control: "nvidia-cuda-mps-control", Dir: "/run/caravan/mps"}
}

// PipeDir is where clients find the daemon.
func (c Config) PipeDir() string { return filepath.Join(c.Dir, "pipe") }

func (c Config) logDir() string { return filepath.Join(c.Dir, "log") }

// SetEnv puts a task under the daemon, over whatever the job set. MPS has one compute limit for
// all GPUs of a process, so the smallest share decides.
//
// The memory limits are keyed by the GPU's place among those that the task sees, since some drivers
// ignore UUIDs there. A whole GPU has an entry too. A process that narrows its view to that one then
// has too many entries and loses all, where it would otherwise take another GPU's limit for its own.
func (c Config) SetEnv(env map[string]string, gpus []booking.Booking) {
	var milli []int
	var memory []string
	for position, b := range gpus {
		milli = append(milli, b.Milli)
		memory = append(memory, fmt.Sprintf("%d=%dM", position, b.MemoryMiB()))
	}
	env[envPipeDir] = c.PipeDir()
	env["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] = strconv.Itoa((slices.Min(milli) + 9) / 10)
	env["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] = strings.Join(memory, ",")
}

// Daemon is the control daemon. It outlives the plugin, as its clients do.
type Daemon struct {
	Config Config
	mu     sync.Mutex
}

// Ensure returns nil if the daemon answers, starting it first if need be. started says that it
// was down, and so that tasks which were its clients have lost it.
func (d *Daemon) Ensure(ctx context.Context) (started bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if d.ping(ctx) == nil {
		return false, nil
	}
	if err := d.start(ctx); err != nil {
		return false, fmt.Errorf("start the MPS daemon (its logs are in %s): %w", d.Config.logDir(), err)
	}
	for {
		if err = d.ping(ctx); err == nil {
			return true, nil
		}
		select {
		case <-ctx.Done():
			return false, fmt.Errorf("the MPS daemon doesn't answer (its logs are in %s): %w", d.Config.logDir(), err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (d *Daemon) start(ctx context.Context) error {
	for _, dir := range []string{d.Config.PipeDir(), d.Config.logDir()} {
		// A client that can't reach the pipes runs with no limits.
		if err := opendir.Make(dir); err != nil {
			return err
		}
	}
	args := []string{"-d"}
	if d.Config.MultiUser {
		args = append(args, "-multiuser-server")
	}
	cmd := d.command(ctx, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Run()
}

func (d *Daemon) ping(ctx context.Context) error {
	cmd := d.command(ctx)
	cmd.Stdin = strings.NewReader("get_default_active_thread_percentage\n")
	out, err := cmd.CombinedOutput()
	answer := string(bytes.TrimSpace(out))
	if _, parseErr := strconv.ParseFloat(answer, 64); err != nil || parseErr != nil {
		return fmt.Errorf("%s answered %q", d.Config.Control, answer)
	}
	return nil
}

// command has none of the agent's environment, which could hide GPUs from the daemon.
func (d *Daemon) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, d.Config.Control, args...)
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH"),
		envPipeDir + "=" + d.Config.PipeDir(), "CUDA_MPS_LOG_DIRECTORY=" + d.Config.logDir(),
	}
	return cmd
}
