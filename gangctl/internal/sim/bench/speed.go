package main

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/placement"
)

const (
	// speedRounds is how often each time is taken. The least counts, since other work only adds to it.
	speedRounds = 5
	// timeNoise and memoryNoise are the figure.noise of CPU time and of peak memory.
	timeNoise, memoryNoise = 0.4, 0.25
)

// cost is the CPU time and the peak memory of one process.
type cost struct{ seconds, megabytes float64 }

func (c cost) least(other cost) cost {
	return cost{min(c.seconds, other.seconds), min(c.megabytes, other.megabytes)}
}

// speedResult is what one policy takes for one fill of the published cluster, and of ten times that cluster.
type speedResult struct {
	published, tenfold cost
	// baselineSeconds is the time of runBaseline, taken between the fills.
	baselineSeconds float64
}

// speed times "gangctl sim fill". It must run before the other suites, since the peak memory that
// the kernel reports of a child includes that of its parent.
func (b *bench) speed() ([]figure, error) {
	dir, err := os.MkdirTemp("", "bench-placement")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	tenfoldFile := filepath.Join(dir, "nodes.csv")
	if err := b.writeTenfold(tenfoldFile); err != nil {
		return nil, err
	}
	table := b.startTable("One fill of the default workload, as a whole process",
		"\tCPU seconds\tin baselines\tMB\t| ten times the size: CPU seconds\tMB\tratio\t")
	var figures []figure
	for _, policy := range []string{placement.FGD, placement.FGDPlus} {
		r, err := b.measureSpeed(policy, tenfoldFile)
		if err != nil {
			return nil, err
		}
		inBaselines, growth := r.published.seconds/r.baselineSeconds, r.tenfold.seconds/r.published.seconds
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%.0f\t%.2f\t%.0f\t%.1f\t\n",
			policy, r.published.seconds, inBaselines, r.published.megabytes, r.tenfold.seconds, r.tenfold.megabytes, growth)
		add := func(name string, value, noise float64) {
			figures = append(figures, figure{name: policy + ", " + name, value: value, lowerIsBetter: true, noise: noise})
		}
		add("CPU time in baselines", inBaselines, timeNoise)
		add("CPU time in baselines at ten times the size", r.tenfold.seconds/r.baselineSeconds, timeNoise)
		add("MB", r.published.megabytes, memoryNoise)
		add("MB at ten times the size", r.tenfold.megabytes, memoryNoise)
	}
	return figures, table.Flush()
}

func (b *bench) measureSpeed(policy, tenfoldFile string) (speedResult, error) {
	unmeasured := cost{math.Inf(1), math.Inf(1)}
	r := speedResult{unmeasured, unmeasured, math.Inf(1)}
	for range speedRounds {
		baseline, err := runBaseline()
		if err != nil {
			return r, err
		}
		published, err := b.runFill(b.nodeFile(), policy)
		if err != nil {
			return r, err
		}
		tenfold, err := b.runFill(tenfoldFile, policy)
		if err != nil {
			return r, err
		}
		r = speedResult{r.published.least(published), r.tenfold.least(tenfold), min(r.baselineSeconds, baseline)}
	}
	return r, nil
}

// runBaseline returns the CPU seconds of a fixed piece of work that uses none of the placement code.
// A time in multiples of it depends far less on the machine than one in seconds.
func runBaseline() (float64, error) {
	var before, after syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &before); err != nil {
		return 0, fmt.Errorf("read the CPU time: %w", err)
	}
	numbers, random := make([]uint64, 100_000), trace.Random(1, 7)
	for range 20 {
		for i := range numbers {
			numbers[i] = random.Uint64()
		}
		slices.Sort(numbers)
	}
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &after); err != nil {
		return 0, fmt.Errorf("read the CPU time: %w", err)
	}
	return time.Duration(after.Utime.Nano() - before.Utime.Nano()).Seconds(), nil
}

func (b *bench) runFill(nodeFile, policy string) (cost, error) {
	cmd := exec.CommandContext(b.ctx, b.gangctl, "sim", "fill", "-nodes", nodeFile, "-pods", b.podFile("default"), "-policy", policy, "-inflate", "1.3")
	// The garbage collector's time and the memory that it leaves depend on the number of cores.
	cmd.Env = append(os.Environ(), "GOMAXPROCS=2")
	if out, err := cmd.CombinedOutput(); err != nil {
		return cost{}, fmt.Errorf("run %s: %w: %s", b.gangctl, err, out)
	}
	peakBytes := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS != "darwin" {
		peakBytes *= 1024
	}
	return cost{(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), peakBytes / 1e6}, nil
}

// writeTenfold writes a cluster with ten of each published node.
func (b *bench) writeTenfold(path string) error {
	nodes := slices.Repeat(b.nodes, 10)
	for i := range nodes {
		nodes[i].Name = fmt.Sprint("node-", i)
	}
	var file bytes.Buffer
	if err := trace.WriteNodes(&file, nodes); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o600)
}
