package slurm

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// runLine runs a command line, which may begin with variables and have words in double quotes. It returns both outputs,
// and then any exit status but 0.
func runLine(t *testing.T, line string) string {
	reader := csv.NewReader(strings.NewReader(line))
	reader.Comma = ' '
	words, err := reader.Read()
	require.NoError(t, err)
	for ; strings.Contains(words[0], "="); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		t.Setenv(name, value)
	}
	var out strings.Builder
	if status := Command().Run(t.Context(), cli.Streams{Out: &out, Err: &out}, words); status != 0 {
		fmt.Fprintf(&out, "[status %d]\n", status)
	}
	return out.String()
}

func init() { time.Local = time.UTC }

// The files of testdata/slurm have what Slurm 22.05 printed about the same jobs and nodes. Those of testdata/own have
// what only these commands print. A ¶ ends a line that ends in spaces.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, entry := range strings.Split("\n"+strings.TrimSuffix(string(text), "\n"), "\n$ ")[1:] {
			line, want, _ := strings.Cut(strings.ReplaceAll(entry, "¶", "")+"\n", "\n")
			t.Run(line, func(t *testing.T) {
				controller := &fakeController{jobs: transcriptJobs(), nodes: transcriptNodes()}
				serve(t, controller.handler(t))
				got := runLine(t, line)
				for _, change := range controller.changes {
					got += "> " + change + "\n"
				}
				assert.Equal(t, want, got)
			})
		}
	}
}

func TestWhoseJobsAreAskedFor(t *testing.T) {
	for line, want := range map[string]report.SlurmQuery{
		"squeue":                         {},
		"squeue --me":                    {Mine: true},
		"USER=ann squeue -u ann,bob":     {Mine: true, Users: []string{"ann", "bob"}},
		"USER=ann squeue -u 0":           {Users: []string{"0", "root"}},
		"scancel -t PD":                  {Mine: true},
		"scancel -n train":               {Mine: true, Names: []string{"train"}},
		"scancel -u bob":                 {Users: []string{"bob"}},
		"SCANCEL_USER=bob scancel -p a":  {Users: []string{"bob"}},
		"scancel 71_[1-2] 72,71 -p main": {Numbers: []int64{71, 72}},
	} {
		t.Run(line, func(t *testing.T) {
			controller := &fakeController{}
			serve(t, controller.handler(t))
			assert.NotContains(t, runLine(t, line), "status")
			want.Scope = report.SlurmActive
			assert.Equal(t, []report.SlurmQuery{want}, controller.queries)
		})
	}
}

func TestNodesOutOfService(t *testing.T) {
	controller := &fakeController{nodes: transcriptNodes()}
	nodes := controller.nodes.Nodes
	nodes[0].Unavailable, nodes[2].Unavailable, nodes[3].Unavailable, nodes[3].CPUs = "draining", "ineligible", "down", 64
	serve(t, controller.handler(t))
	assert.Equal(t, "n1 drng\nn2 mix\nn3 drain\nn4 down\n", runLine(t, `sinfo -Nh -o "%N %t"`))
	assert.Equal(t, "2/0/2/4 15/28/117/160 32+\n", runLine(t, `sinfo -h -o "%F %C %c"`))
	assert.Equal(t, "n[1-3] 32\nn4 64\n", runLine(t, `sinfo -h -e -o "%N %c"`))
	assert.Equal(t, "n1 draining in Nomad\nn3 ineligible in Nomad\nn4 down in Nomad\n", runLine(t, `sinfo -hR -o "%N %E"`))
	assert.Contains(t, runLine(t, "scontrol show node n1"), " State=MIXED+DRAIN ")
}

func TestUsersTextCannotSteerTheTerminal(t *testing.T) {
	controller := &fakeController{jobs: transcriptJobs()[:1]}
	controller.jobs[0].Name = "é\x1b[2J\n%s"
	serve(t, controller.handler(t))
	assert.Equal(t, "é [2J %s|é [\n", runLine(t, "squeue -h -o %j|%3j"))
	assert.Equal(t, "é [2J %s\n", runLine(t, "sacct -XnP -j 64 -o jobname"))
	assert.Contains(t, runLine(t, "scontrol show job 64"), "JobName=é [2J %s\n")
}

// BenchmarkSqueue times the command's side of a list of 10,000 jobs, no two of which have the same request. The baseline
// is to decode the answer and do nothing with it.
func BenchmarkSqueue(b *testing.B) {
	answer := report.SlurmJobs{}
	for number := int64(1); number <= 10_000; number++ {
		job := transcriptJobs()[2]
		job.ID, job.Number, job.Position, job.Request.Output = slurmjob.NomadID(number), number, int(number*7919%10_000), fmt.Sprintf("runs/%d.out", number)
		answer.Jobs = append(answer.Jobs, job)
	}
	answer.Pack()
	body, err := json.Marshal(answer)
	require.NoError(b, err)
	serve(b, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
	var baseline time.Duration
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, json.Unmarshal(body, new(report.SlurmJobs)))
		}
		baseline = b.Elapsed() / time.Duration(b.N)
	})
	b.Run("command", func(b *testing.B) {
		for b.Loop() {
			require.Zero(b, Command().Run(b.Context(), cli.Streams{Out: io.Discard, Err: os.Stderr}, []string{"squeue"}))
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(baseline), "time/decode")
	})
}
