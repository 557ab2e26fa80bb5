// Package hardware finds what GPU work needs of a node besides its GPUs: NVIDIA's module for unified
// memory, RDMA adapters and IMEX channels. The texts of its errors change only with their causes.
package hardware

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// ErrNone says that the node has nothing of a kind, which is no fault.
var ErrNone = errors.New("none")

// The folders below /dev.
const (
	InfiniBandDir = "infiniband"
	IMEXDir       = "nvidia-caps-imex-channels"
)

// Devices is the path of a /dev folder. The names that its methods return are relative to it.
type Devices string

// Path returns where a device node is on the host.
func (d Devices) Path(name string) string { return filepath.Join(string(d), name) }

func (d Devices) has(name string) bool {
	_, err := os.Stat(d.Path(name))
	return err == nil
}

func (d Devices) list(dir, pattern string) (found []string) {
	entries, _ := os.ReadDir(d.Path(dir))
	for _, entry := range entries {
		if matches, _ := filepath.Match(pattern, entry.Name()); matches {
			found = append(found, filepath.Join(dir, entry.Name()))
		}
	}
	return found
}

// UnifiedMemory returns an error if CUDA will find no nvidia-uvm, and ErrNone without NVIDIA's driver.
func (d Devices) UnifiedMemory() error {
	switch {
	case !d.has("nvidiactl"):
		return ErrNone
	case !d.has("nvidia-uvm"):
		return fmt.Errorf("%s is missing", d.Path("nvidia-uvm"))
	}
	return nil
}

// LoadUnifiedMemory is UnifiedMemory after doing what the first CUDA program after a boot does. That
// takes a set-user-ID helper, which an isolated task can't use.
func (d Devices) LoadUnifiedMemory() error {
	if err := d.UnifiedMemory(); err == nil || errors.Is(err, ErrNone) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	loadErr := exec.CommandContext(ctx, "nvidia-modprobe", "-u", "-c=0").Run()
	err := d.UnifiedMemory()
	if err != nil && loadErr != nil {
		return fmt.Errorf("%w, and nvidia-modprobe could not make it: %w", err, loadErr)
	}
	return err
}

// InfiniBand returns the nodes through which programs use RDMA, over InfiniBand, RoCE or EFA. Those
// that manage the fabric, umad and issm, are left out.
func (d Devices) InfiniBand() []string {
	verbs := d.list(InfiniBandDir, "uverbs*")
	if len(verbs) == 0 {
		return nil
	}
	return append(verbs, d.list(InfiniBandDir, "rdma_cm")...)
}

// HasAdapter reports whether the kernel knows an RDMA adapter, with or without device nodes.
func HasAdapter() bool {
	entries, _ := os.ReadDir("/sys/class/infiniband")
	return len(entries) > 0
}

// IMEXChannels returns the nodes of those channels that exist, and an error that names the others.
func (d Devices) IMEXChannels(channels []int) (found []string, err error) {
	var missing []string
	for _, channel := range channels {
		if name := IMEXDir + "/channel" + strconv.Itoa(channel); d.has(name) {
			found = append(found, name)
		} else {
			missing = append(missing, d.Path(name))
		}
	}
	if len(missing) > 0 {
		err = fmt.Errorf("imex_channels names what the node lacks: %v", slices.Compact(missing))
	}
	return found, err
}

// HasIMEX reports whether the node has any IMEX channel.
func (d Devices) HasIMEX() bool { return len(d.list(IMEXDir, "channel*")) > 0 }

// Unlimited is the result of LockableMemory where there is no limit.
const Unlimited = unix.RLIM_INFINITY

// LockableMemory returns how many bytes this process, and each that it starts, may lock.
func LockableMemory() uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // It fails only for a bad address.
	return limit.Cur
}

// LocksTooLittle reports whether RDMA is likely to fail at that limit, as it does at the usual 8 or 64 MiB.
func LocksTooLittle() bool { return LockableMemory() < 1<<30 }

// RaiseLockableMemory lifts that limit, or without the right to do so raises it to its ceiling. RDMA
// locks all memory that it sends from. A task's memory limit still holds.
func RaiseLockableMemory() {
	limit := unix.Rlimit{Cur: Unlimited, Max: Unlimited}
	if unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil && unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil {
		limit.Cur = limit.Max
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit) // LockableMemory tells what came of it.
	}
}
