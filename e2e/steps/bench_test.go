package steps_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// pipe gives a program the numbers from 1 to steps, and returns the steps a second, and in a second of CPU time.
func pipe(b *testing.B, steps int, argv ...string) (rate, cpuRate float64) {
	cmd := exec.Command("bash", append([]string{"-c", `seq "$0" | "$@" >/dev/null`, strconv.Itoa(steps)}, argv...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.TempDir()}
	began := time.Now()
	out, err := cmd.CombinedOutput()
	require.NoError(b, err, "%s", out)
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return float64(steps) / time.Since(began).Seconds(), float64(steps) / cpu.Seconds()
}

// BenchmarkHost gives the medians of three rounds, in which the programs take turns.
func BenchmarkHost(b *testing.B) {
	gangctl, jobs := harness.Programs(b).Gangctl, strconv.Itoa(runtime.NumCPU())
	for _, c := range [][2]string{{"program", "/bin/true"}, {"echo", "echo"}, {"shell", "echo {} >/dev/null"}} {
		b.Run(c[0], func(b *testing.B) {
			var ours, gnu, oursCPU, gnuCPU [3]float64
			for i := range 3 {
				ours[i], oursCPU[i] = pipe(b, 1000, gangctl, "parallel", "-j", jobs, c[1])
				gnu[i], gnuCPU[i] = pipe(b, 400, "parallel", "--will-cite", "-j", jobs, c[1])
			}
			report(b, median(ours), median(gnu), "gnu")
			b.ReportMetric(median(oursCPU)/median(gnuCPU), "times-gnu-by-cpu")
		})
	}
}

func median(rounds [3]float64) float64 {
	slices.Sort(rounds[:])
	return rounds[1]
}

func report(b *testing.B, ours, theirs float64, baseline string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, "steps/s")
	b.ReportMetric(theirs, baseline+"-steps/s")
	b.ReportMetric(ours/theirs, "times-"+baseline)
}

// BenchmarkGang times both ways from the submission to the end, on the same four clients.
func BenchmarkGang(b *testing.B) {
	const steps = 20_000
	c := harness.Start(b, harness.Options{Nodes: harness.Nodes(4, 0)})
	log := filepath.Join(harness.TempDir(b), "log")
	began := time.Now()
	submitGang(c, "gang", 4, fmt.Sprintf("seq %d | gangctl parallel -j2 --joblog %s /bin/true", steps, log))
	awaitComplete(b, c, 4)
	ours := steps / time.Since(began).Seconds()
	logged, err := os.ReadFile(log)
	require.NoError(b, err)
	require.Equal(b, steps, bytes.Count(logged, []byte("\t0\t0\t/bin/true")))
	c.WaitState("gang", "succeeded")

	harness.Stop(c.Controller()) // Plain Nomad needs none, and should not pay for it.
	const jobs, submitters = 100, 4
	began = time.Now()
	var all sync.WaitGroup
	for first := range submitters {
		all.Go(func() {
			for i := first; i < jobs; i += submitters {
				task := api.NewTask("main", "raw_exec").SetConfig("command", "/bin/true").Require(&api.Resources{CPU: new(10), MemoryMB: new(32)})
				id := fmt.Sprint("step-", i)
				_, _, err := c.API.Jobs().Register(api.NewBatchJob(id, id, "global", 50).AddTaskGroup(api.NewTaskGroup("g", 1).AddTask(task)), nil)
				assert.NoError(b, err)
			}
		})
	}
	all.Wait()
	awaitComplete(b, c, 4+jobs)
	report(b, ours, jobs/time.Since(began).Seconds(), "nomad")
}

func awaitComplete(b *testing.B, c *harness.Cluster, count int) {
	for query := (&api.QueryOptions{WaitIndex: 1, WaitTime: 10 * time.Minute}); ; {
		allocs, meta, err := c.API.Allocations().List(query)
		require.NoError(b, err)
		require.NotEqual(b, query.WaitIndex, meta.LastIndex, "the allocations stopped changing")
		query.WaitIndex = meta.LastIndex
		if len(slices.DeleteFunc(allocs, func(a *api.AllocationListStub) bool { return a.ClientStatus != "complete" })) >= count {
			return
		}
	}
}

// BenchmarkMemory runs a million real steps, ordered and logged. Two of them print the peak
// memory of gangctl so far.
func BenchmarkMemory(b *testing.B) {
	const early, steps = 20_000, 1_000_000
	script := `awk -v early=$1 -v last=$2 'BEGIN { for (i = 1; i <= last; i++) print i == early || i == last ? "grep VmHWM /proc/$PPID/status" : "true" }' |
		"$0" parallel --keep-order --joblog "$3"`
	out, err := exec.Command("bash", "-c", script, harness.Programs(b).Gangctl, strconv.Itoa(early), strconv.Itoa(steps), filepath.Join(b.TempDir(), "log")).CombinedOutput()
	require.NoError(b, err, "%s", out)
	var first, last float64
	_, err = fmt.Sscanf(strings.Join(strings.Fields(string(out)), " "), "VmHWM: %f kB VmHWM: %f kB", &first, &last)
	require.NoError(b, err, "%s", out)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(steps/b.Elapsed().Seconds(), "steps/s")
	b.ReportMetric(first/1024, "MiB-after-20k")
	b.ReportMetric(last/1024, "MiB-after-1M")
}
