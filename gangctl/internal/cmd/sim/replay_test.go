package sim

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/sim/replay"
	"caravan/internal/placement"
)

func TestNoArgumentsComparesEveryPolicy(t *testing.T) {
	out := sim(t, 0)
	require.Contains(t, out, "at an offered load of 90%")
	for _, policy := range placement.Policies() {
		require.Contains(t, out, " "+policy)
	}
}

func TestReplayOfAnUnsortedShortFile(t *testing.T) {
	pods := file(t, "name,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,qos\nlast,1,1,,99,100,BE\nb,1,600,T4,10,40,LS\na,1,600,,0,100,LS\n")
	r := decode[replay.Result](t, sim(t, 0, "replay", "-pods", pods, "-jobs", "2", "-servers", "1", "-gpus-per-server", "1", "-policy", "fgd", "-json"))
	require.Equal(t, [4]float64{2, 45, 110, 130}, [4]float64{float64(r.Jobs), r.MeanWait, r.MeanCompletion, r.Makespan})
}

func TestReplayKeepsAGangInOneRack(t *testing.T) {
	nodes := file(t, "sn,gpu,Rack\na,1,r1\nb,1,r1\nc,1,r2\n")
	const pods = "name,num_gpu,gpu_milli,creation_time,deletion_time,members,topology\na,1,1000,0,50,1,\ngang,1,1000,10,20,2,"
	run := func(status int, level string) string {
		return sim(t, status, "replay", "-nodes", nodes, "-pods", file(t, pods+level), "-policy", "strided", "-json")
	}
	require.Equal(t, 0.0, decode[replay.Result](t, run(0, "")).P99Wait)
	require.Equal(t, 40.0, decode[replay.Result](t, run(0, "rack")).P99Wait)
	require.Contains(t, run(1, "zone"), `job "gang": unknown topology level "zone"`)
}

func TestReplayAtSeveralLoads(t *testing.T) {
	path := filepath.Join(t.TempDir(), "loads.svg")
	results := decode[[]replay.Result](t, sim(t, 0, "replay", "-workload", "philly", "-servers", "2", "-jobs", "100", "-load", "50%,1.5", "-policy", "fgd", "-plot", path, "-json"))
	require.Equal(t, [2]float64{0.5, 1.5}, [2]float64{results[0].Load, results[1].Load})
	require.Less(t, results[0].MeanWait, results[1].MeanWait)
	require.Contains(t, contents(t, path), "Offered load")
}

func TestReplayRefusesBadFlags(t *testing.T) {
	require.Contains(t, sim(t, 1, "replay", "-load", "90"), "such as 0.9 or 90%")
	require.Contains(t, sim(t, 1, "replay", "-walltime", "-2"), "exact, none, or a number above 0")
	require.Contains(t, sim(t, 1, "replay", "-config", "absent.hcl"), "absent.hcl")
}

func TestExportKeepsItsConfig(t *testing.T) {
	config := file(t, "not a config")
	require.Contains(t, sim(t, 1, "export", "-config", config, "-pods", config), "would overwrite an input")
}

func TestAHugeLoadHasNoExponent(t *testing.T) {
	pods := file(t, "name,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,qos\na,1,1000,,0,1000,LS\nb,1,1000,,1,1000,LS\n")
	require.Regexp(t, `offered load of \d{5,}%`, sim(t, 0, "replay", "-pods", pods, "-servers", "1", "-gpus-per-server", "1", "-policy", "fgd"))
}
