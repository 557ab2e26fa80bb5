package parallel

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/member/step"
)

// heapProbe stands in for a process. It prints a line, and notes the live heap at some steps.
type heapProbe map[int64]*runtime.MemStats

func (p heapProbe) Run(_ context.Context, spec step.Spec, stdout, _ io.Writer) (step.Result, error) {
	if stats := p[spec.Seq]; stats != nil {
		runtime.GC()
		runtime.ReadMemStats(stats)
	}
	_, err := fmt.Fprintln(stdout, spec.Command)
	return step.Result{}, err
}

func (heapProbe) AwaitRoom(context.Context) error { return nil }

// heapOver returns the live heap in bytes after a tenth of the steps, and at their end. The input,
// the ordering and the job log are real.
func heapOver(t testing.TB, steps int64) (early, late float64) {
	o := &Options{Command: []string{"echo"}, Sources: []Source{{File: "-"}}, MaxArgs: -1, KeepOrder: true, JobLog: os.DevNull}
	builder, err := newTaskBuilder(o)
	require.NoError(t, err)
	values, feed := io.Pipe()
	go func() {
		for i := range steps {
			fmt.Fprintln(feed, i)
		}
		feed.Close()
	}()
	probe := heapProbe{steps / 10: {}, steps: {}}
	v := &invocation{Options: o, stdin: values, console: newConsole(io.Discard, io.Discard)}
	status, err := v.runSteps(t.Context(), builder, func(context.Context) ([]*host, <-chan *host, error) {
		return []*host{{executors: []executor{probe}}}, nil, nil
	})
	require.NoError(t, err)
	require.Zero(t, status)
	require.Positive(t, probe[steps].HeapAlloc)
	return float64(probe[steps/10].HeapAlloc), float64(probe[steps].HeapAlloc)
}

func TestMemoryDoesNotGrowWithSteps(t *testing.T) {
	const steps = 100_000
	early, late := heapOver(t, steps)
	require.Less(t, late-early, 4.0*steps, "four bytes a step are too many")
}

func BenchmarkMemoryWithoutProcesses(b *testing.B) {
	early, late := heapOver(b, 1_000_000)
	b.ReportMetric(early/1024, "heap-KiB-after-100k")
	b.ReportMetric(late/1024, "heap-KiB-after-1M")
}
