package rounds

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
)

const small = "-throughputs testdata/by-job.json -cluster v100=2,k80=2 "

func execute(t *testing.T, line string, more ...string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs strings.Builder
	status = Command().Run(t.Context(), cli.Streams{Out: &out, Err: &errs}, append(strings.Fields(line), more...))
	return out.String(), errs.String(), status
}

func reportOf(t *testing.T, line string, more ...string) report {
	t.Helper()
	out, errs, status := execute(t, line+" -json", more...)
	require.Zero(t, status, errs)
	rep := report{metrics: &metrics{}}
	var decoded struct {
		metrics
		Summaries []summary
		Runs      []*simulation
	}
	require.NoError(t, json.Unmarshal([]byte(out), &decoded))
	*rep.metrics, rep.Summaries, rep.Runs = decoded.metrics, decoded.Summaries, decoded.Runs
	return rep
}

func TestEveryFormOfInputGivesTheSameCompletions(t *testing.T) {
	file := filepath.Join(t.TempDir(), "out.csv")
	for _, trace := range []string{"seven.trace", "ten.trace"} {
		for _, table := range []string{"by-job.json", "by-model.json"} {
			for _, allocation := range []string{"fifo", "max-min-fairness"} {
				rep := reportOf(t, "-cluster V100=2,k80=2 -trace testdata/"+trace+" -throughputs testdata/"+table,
					"-allocation", allocation, "-completions", file)
				csv, err := os.ReadFile(file)
				require.NoError(t, err)
				require.Equal(t, "job,arrival,completion\n0,0,720\n1,0,720\n2,5000.5,5720.5\n", string(csv))
				require.Equal(t, 1.0, rep.ScaledJobs)
				require.Equal(t, 720.0, rep.MeanCompletion)
				require.Equal(t, 5720.5, rep.Makespan)
				require.InDelta(t, 100*4*720/(4*5720.5), rep.Utilisation, 1e-9)
			}
		}
	}
}

func TestLoadSpeedsUpArrivals(t *testing.T) {
	rep := reportOf(t, small+"-trace testdata/seven.trace -load 2,1")
	require.Equal(t, 5720.5, rep.Summaries[0].Makespan)
	require.Equal(t, 3220.25, rep.Summaries[1].Makespan)
}

func TestSweep(t *testing.T) {
	const sweep = small + "-rate 0.1,0.2 -jobs 12 -seeds 2 -round 1h -allocation fifo,max-min-fairness -placement strided,fgd -compare"
	rep := reportOf(t, sweep)
	require.Len(t, rep.Runs, 32)
	require.Len(t, rep.Summaries, 16)
	aware, blind := rep.Summaries[0], rep.Summaries[1]
	require.InEpsilon(t, (rep.Runs[0].MeanCompletion+rep.Runs[1].MeanCompletion)/2, aware.MeanCompletion, 1e-9)
	require.InEpsilon(t, blind.MeanCompletion/aware.MeanCompletion, aware.Gain, 1e-9)
	require.Positive(t, aware.Deviation)

	file := filepath.Join(t.TempDir(), "sweep.svg")
	out, errs, status := execute(t, sweep, "-plot", file)
	require.Zero(t, status, errs)
	require.Equal(t, 16, strings.Count(out, "±"))
	svg, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Contains(t, string(svg), "max-min-fairness, blind, strided")
}

func TestBadInput(t *testing.T) {
	const traced = small + "-trace testdata/seven.trace "
	typo := filepath.Join(t.TempDir(), "typo.trace")
	require.NoError(t, os.WriteFile(typo, []byte("vision\tc\t-n\t1\t5\t0\t1\r\n\r\nspeeck\tc\t-n\t1\t5\t0\t1\r\n"), 0o600))
	for line, want := range map[string]string{
		small + "-trace " + typo:                           `typo.trace: line 3: job type "speeck" is not in the throughput table; the nearest is "speech"`,
		traced + "-cluster v10=4":                          `-cluster: GPU model "v10" is not in the throughput table; the nearest is "v100"`,
		traced + "-cluster v100=1,k80=1":                   `line 3: "vision" needs 2 GPUs of one model, and the cluster has at most 1`,
		traced + "-cluster v100=1,V100=2":                  "v100 is given twice",
		traced + "-cluster v100":                           "expected MODEL=GPUS",
		traced + "-cluster v100=0":                         "must have GPUs",
		traced + "-cluster v100=-1":                        "from 0 to 100000",
		traced + "-gpus-per-server k80=0":                  "-gpus-per-server: k80: expected a number of GPUs from 1 to 64",
		traced + "-allocation max-min-fair":                `the nearest is "max-min-fairness"`,
		traced + "-placement stride":                       `the nearest is "strided"`,
		traced + "-restart-cost 6m":                        "must be shorter than -round",
		traced + "-round 0":                                "-round must be at least",
		traced + "-measure 0:4":                            "only 3 jobs",
		traced + "-rate 1":                                 "either -trace FILE, or -rate",
		traced + "-seeds 2 -completions a.csv":             "single run",
		traced + "-seeds 1000000000000":                    "the limit is 10000",
		traced + "-completions no/such/a.csv":              "can't write",
		traced + "-plot a.txt":                             "svg",
		small + "-trace " + typo + " -completions " + typo: "would overwrite an input",
		small + "-rate NaN":                                "not a number",
	} {
		out, errs, status := execute(t, line)
		require.Equal(t, 1, status, line)
		require.Contains(t, errs, want, line)
		require.Empty(t, out, line)
	}
}

func gavelData(t *testing.T) (folder, flags string) {
	t.Helper()
	folder = "../../../../../../shared/data/gavel/"
	if _, err := os.Stat(folder); err != nil {
		t.Skipf("Gavel's files are not part of the project: %v", err)
	}
	return folder, "-cluster v100=36,p100=36,k80=36 -throughputs " + folder + "simulation_throughputs.json "
}

func TestGavelsTracesRun(t *testing.T) {
	folder, flags := gavelData(t)
	for trace, want := range map[string][2]float64{"max_min_fairness.trace": {96, 0}, "msr-0e4a51.trace": {1181, 197}} {
		aware := reportOf(t, flags+"-compare -trace "+folder+trace).Summaries[0]
		require.Equal(t, want, [2]float64{aware.MeasuredJobs, aware.ScaledJobs})
		require.Greater(t, aware.Gain, 1.2)
	}
}

func TestGavelsExperiment(t *testing.T) {
	_, flags := gavelData(t)
	require.GreaterOrEqual(t, reportOf(t, flags+"-compare -rate 5.6 -measure 4000:5000").Summaries[0].Gain, 2.5)
}
