package sim

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/sim/replay"
)

// After 100 s a job of 1 GPU is left on each of two nodes of 4.
const strandedPods = `name,num_gpu,gpu_milli,creation_time,deletion_time,walltime
a,1,1000,0,1000,
filler,3,1000,0,100,
=b,1,1000,1,1001,1000
large,4,1000,200,300,
huge,5,1000,200,300,
`

func TestAMoveInAReplay(t *testing.T) {
	path := filepath.Join(t.TempDir(), "completions.csv")
	run := func(flags ...string) string {
		sim(t, 0, append([]string{"replay", "-pods", file(t, strandedPods), "-servers", "2", "-gpus-per-server", "4", "-completions", path}, flags...)...)
		return contents(t, path)
	}
	const start = "name,arrival,start,end\na,0,0,1000\nfiller,0,0,100\n"
	require.Equal(t, start+"'=b,1,1,1001\nlarge,200,1000,1100\nhuge,200,,\n", run())
	require.Equal(t, run(), run("-movable", "0"))
	// The restart doesn't count against the walltime.
	require.Equal(t, start+"'=b,1,1,1031\nlarge,200,200,300\nhuge,200,,\n", run("-movable", "100%", "-restart-cost", "30"))
	require.Equal(t, start+"'=b,1,1,1061\nlarge,200,200,300\nhuge,200,,\n", run("-movable", "1"))
}

func TestAReplayMovesAJobToAFasterModelAndTakesTurns(t *testing.T) {
	nodes := file(t, "sn,gpu,model\nfast,1,H100\nslow,1,A100\n")
	pods := file(t, "name,num_gpu,gpu_milli,creation_time,deletion_time,movable,throughput\na,1,1000,0,9000,TRUE,H100=2|A100=1\nb,1,1000,0,9000,true,H100=2|A100=1\n")
	run := func(status int, flags ...string) string {
		return sim(t, status, append([]string{"replay", "-nodes", nodes, "-pods", pods, "-policy", "fgd", "-json"}, flags...)...)
	}
	// The second job has done half of its work when the first ends.
	r := decode[replay.Result](t, run(0, "-restart-cost", "100"))
	require.Equal(t, [2]float64{1, 9000 + 100 + 4500}, [2]float64{float64(r.Moves), r.Makespan})
	require.InDelta(t, 100*100/(9000+13600.0), r.RestartCost, 1e-9)

	// In rounds each has three quarters of the full speed.
	config := file(t, `queue "default" {`+"\n"+`rounds { length = "100s" }`+"\n}")
	r = decode[replay.Result](t, run(0, "-config", config, "-restart-cost", "0"))
	require.InDelta(t, 12000, r.MeanCompletion, 100)
	require.Greater(t, r.Turns, 100)
	require.Contains(t, run(1, "-config", config, "-restart-cost", "100"), `the rounds of queue "default" last 100 s`)
}

func TestReplayRefusesBadInputAboutMoves(t *testing.T) {
	require.Contains(t, sim(t, 1, "replay", "-movable", "50"), "from 0 to 1")
	require.Contains(t, sim(t, 1, "replay", "-movable", "NaN"), "from 0 to 1")
	require.Contains(t, sim(t, 1, "replay", "-restart-cost", "-1"), "from 0 to 86400 seconds")
	require.Contains(t, sim(t, 1, "replay", "-completions", filepath.Join(t.TempDir(), "c.csv"), "-load", "0.5,0.6"), "this sweep has 2")
	pods := file(t, strandedPods)
	require.Contains(t, sim(t, 1, "replay", "-pods", pods, "-completions", pods), "would overwrite an input")
	const header = "name,num_gpu,gpu_milli,creation_time,deletion_time,movable,throughput\n"
	require.Contains(t, sim(t, 1, "replay", "-pods", file(t, header+"a,1,1,0,1,maybe,")), `line 2, column movable: "maybe"`)
	require.Contains(t, sim(t, 1, "replay", "-pods", file(t, header+"a,1,1,0,1,,H100")), `line 2, column throughput: "H100"`)
}
