package meter

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"caravan/device/internal/host"
	"caravan/internal/gpu"
	"caravan/internal/names"
)

// rig is a sampler with a source, a clock and processes of the test's own.
type rig struct {
	Sampler
	now      time.Time
	activity gpu.Activity
	err      error
	tasks    map[int]string
}

func (r *rig) Activity(string, uint64) (gpu.Activity, error) { return r.activity, r.err }

// newRig returns one that has taken its first sample, in which process 1 was busy.
func newRig() *rig {
	r := &rig{tasks: map[int]string{1: "a", 2: "a", 3: "b"}}
	r.Sampler = Sampler{Meter: &Meter{}, Source: r, TaskOf: func(pid int, _ string) string { return r.tasks[pid] }, Log: hclog.NewNullLogger()}
	r.after(0, map[int]float64{1: 100})
	return r
}

func (r *rig) after(passed time.Duration, percent map[int]float64) *Totals {
	r.now, r.activity.Percent = r.now.Add(passed), percent
	r.Sample(func() time.Time { return r.now })
	return r.Meter.Totals("")
}

func TestEachTaskGetsTheWorkOfItsProcesses(t *testing.T) {
	r := newRig()
	r.after(2*time.Second, map[int]float64{1: 10, 2: 15, 3: 50, 4: 25})
	delete(r.tasks, 3)
	totals := r.after(2*time.Second, map[int]float64{3: 25})
	require.Equal(t, map[string]float64{"a": 0.5, "b": 1.5}, totals.Busy, "a process that has just ended is still known")
	require.Equal(t, [2]float64{4, 0.5}, [2]float64{totals.Measured, totals.Unattributed})

	for range keepTasksFor/time.Second + 1 {
		totals = r.after(time.Second, nil)
	}
	require.Empty(t, totals.Busy)
	require.Equal(t, 1.5, r.after(time.Second, map[int]float64{3: 100}).Unattributed, "its ID may be another's by now")
}

func TestABusyGPUWithoutSamplesIsNotIdle(t *testing.T) {
	r := newRig()
	r.activity.WholePercent = new(50.0)
	require.Zero(t, r.after(time.Second, nil).Unattributed, "the samples may lag for a moment")
	require.Equal(t, 0.5, r.after(time.Second, nil).Unattributed)
	require.Equal(t, 0.5, r.after(time.Second, map[int]float64{1: 50}).Unattributed)
}

func TestAFailureOrAGapEndsTheSeries(t *testing.T) {
	r := newRig()
	first := r.after(time.Second, nil)
	r.err = errors.New("not supported")
	require.Nil(t, r.after(time.Second, nil))
	r.err = nil
	second := r.after(time.Second, nil)
	require.NotEqual(t, first.Series, second.Series)
	third := r.after(longestGap+1, nil)
	require.NotEqual(t, second.Series, third.Series)
	require.Zero(t, second.Measured+third.Measured)
}

func TestSimulatedUseIsWhatTheNewestProcessSays(t *testing.T) {
	proc := t.TempDir()
	for pid, p := range []struct {
		task, value string
		started     int
	}{{"a", "25%", 9}, {"a", "100", 5}, {"b", "0", 5}, {"c", "NaN", 5}, {"d", "101", 5}, {"e", "", 5}} {
		dir := filepath.Join(proc, fmt.Sprint(pid+1))
		env := []string{"NOMAD_ALLOC_ID=x", "NOMAD_TASK_NAME=" + p.task, "CARAVAN_GPU_MILLI=5", "CUDA_VISIBLE_DEVICES=GPU-a", names.EnvSimulatedUse + "=" + p.value}
		require.NoError(t, os.Mkdir(dir, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "environ"), []byte(strings.Join(env, "\x00")), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "stat"), fmt.Append(nil, "1 (sh) S", strings.Repeat(" 0", 18), " ", p.started), 0o600))
	}
	var log strings.Builder
	s, now := Simulator{Meter: &Meter{}, Log: hclog.New(&hclog.LoggerOptions{Output: &log})}, time.Now()
	uuids := []string{"GPU-a", "GPU-b"}
	s.Sample(uuids, host.Proc(proc).Claims(), now)
	s.Sample(uuids, host.Proc(proc).Claims(), now.Add(2*time.Second))
	require.Equal(t, map[string]float64{names.TaskKey("x", "a"): 0.5, names.TaskKey("x", "b"): 0}, s.Meter.Totals("GPU-a").Busy)
	require.Empty(t, s.Meter.Totals("GPU-b").Busy)
	require.Equal(t, 3, strings.Count(log.String(), "is no number from 0 to 100"))

	s.Sample(uuids, nil, now.Add(5*time.Second))
	require.Empty(t, s.Meter.Totals("GPU-a").Busy, "a task that no longer says anything is unknown")
}
