//go:build bench

package bench

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/slurm"
)

// lab is one of the clusters that take Slurm's commands.
type lab struct {
	name string
	*slurm.Cluster
}

const (
	ourLab   = "caravan"
	realLab  = "slurm"
	tunedLab = "slurm-tuned"
)

// startLabs returns Caravan's lab, and then Slurm's if that can run here. The second result is the operator's view of the first.
func startLabs(b *testing.B) ([]lab, *harness.Cluster) {
	ours, operator := slurm.StartLab(b)
	labs := []lab{{ourLab, ours}}
	if err := slurm.Available(); err != nil {
		fmt.Println("Slurm takes no part:", err)
		return labs, operator
	}
	return append(labs, lab{realLab, slurm.StartRealLab(b)}), operator
}

// reportSpeeds reports how many times as fast as each Slurm we are, from a column of durations.
func reportSpeeds(b *testing.B, t *table, labs []lab, column, unit string) {
	for _, l := range labs[1:] {
		b.ReportMetric(t.median(l.name, column)/t.median(ourLab, column), unit+"/"+l.name)
	}
}

func (l lab) waitUntilEmpty(b *testing.B) {
	harness.Poll(b, "the queue to be empty", func() error {
		if jobs := l.Run("squeue", "--noheader"); jobs != "" {
			return fmt.Errorf("it has %.500s", jobs)
		}
		return nil
	})
}

// BenchmarkSlurmSteps times srun in a job, on one node and on three.
func BenchmarkSlurmSteps(b *testing.B) {
	const rounds = 5
	labs, _ := startLabs(b)
	steps := scaled(100)
	script := fmt.Sprintf("set -e; start=$(date +%%s%%N); for step in $(seq %d); do srun true; done; echo $(($(date +%%s%%N) - start))", steps)
	var t table
	for _, nodes := range []string{"1", "3"} {
		column := "ms/step on " + nodes
		for round := range rounds {
			for _, l := range inTurn(round, labs) {
				output := filepath.Join(harness.TempDir(b), "nanoseconds")
				l.Run("sbatch", "--wait", "--nodes", nodes, "--output", output, "--error", output+".err", "--wrap", script)
				t.add(l.name, column, number(b, readFile(b, output))/1e6/float64(steps))
			}
		}
		reportSpeeds(b, &t, labs, column, "speed-on-"+nodes)
	}
	t.print(b)
}

// BenchmarkSlurmQueue times squeue over 10,000 held jobs.
func BenchmarkSlurmQueue(b *testing.B) {
	const rounds, column = 10, "ms"
	labs, operator := startLabs(b)
	jobs, held := scaled(10000), []string{"--parsable", "--hold", "--wrap", "true"}
	copyJob(b, operator, strings.TrimSpace(labs[0].Run("sbatch", held...)), jobs-1)
	for _, l := range labs[1:] {
		together(b, jobs, func(int) error { return l.Command("sbatch", held...).Run() })
	}
	listed := func(l lab) int { return strings.Count(l.Run("squeue"), "(JobHeldUser)\n") }
	operator.Eventually("the controller to have every job", func() bool { return listed(labs[0]) == jobs })
	// Both store the new jobs in the background.
	time.Sleep(10 * time.Second)
	var t table
	for round := range rounds {
		for _, l := range inTurn(round, labs) {
			start := time.Now()
			require.Equal(b, jobs, listed(l), l.name)
			t.add(l.name, column, time.Since(start).Seconds()*1000)
		}
	}
	t.print(b)
	reportSpeeds(b, &t, labs, column, "speed")
}

// copyJob registers copies of a job of sbatch's under the IDs that follow. They can be listed, but could not run,
// since the script is sealed for the original.
func copyJob(b *testing.B, c *harness.Cluster, id string, copies int) {
	const key = "caravan_slurm"
	original, _, err := c.API.Jobs().Info(id, nil)
	require.NoError(b, err)
	text, err := base64.StdEncoding.DecodeString(original.Meta[key])
	require.NoError(b, err)
	var fields map[string]any
	require.NoError(b, json.Unmarshal(text, &fields))
	first := int(number(b, id)) + 1
	together(b, copies, func(i int) error {
		copied, own := *original, maps.Clone(fields)
		own["id"] = first + i
		text, err := json.Marshal(own)
		if err != nil {
			return err
		}
		copied.ID, copied.Meta = new(strconv.Itoa(first+i)), maps.Clone(original.Meta)
		copied.Meta[key] = base64.StdEncoding.EncodeToString(text)
		_, _, err = c.API.Jobs().Register(&copied, nil)
		return err
	})
}

// BenchmarkSlurmArray times an array of 1,000 tasks that do nothing.
func BenchmarkSlurmArray(b *testing.B) {
	const rounds, column = 3, "seconds"
	labs, _ := startLabs(b)
	if len(labs) > 1 {
		labs = append(labs, lab{tunedLab, slurm.StartRealLab(b, "SchedulerParameters=batch_sched_delay=0")})
	}
	tasks := scaled(1000)
	var t table
	for round := range rounds {
		for _, l := range inTurn(round, labs) {
			dir, start := harness.TempDir(b), time.Now()
			id := strings.TrimSpace(l.Run("sbatch", "--parsable", "--array", fmt.Sprint("1-", tasks), "--chdir", dir, "--wrap", "true"))
			// Counting files takes less from the tasks than squeue would.
			harness.Poll(b, "each task's output file", func() error {
				files, err := os.ReadDir(dir)
				require.NoError(b, err)
				return countIs(len(files), tasks)
			})
			l.waitUntilEmpty(b)
			seconds := time.Since(start).Seconds()
			t.add(l.name, column, seconds)
			t.add(l.name, "tasks/s", float64(tasks)/seconds)
			harness.Poll(b, "each task's result", func() error {
				return countIs(strings.Count(l.Run("sacct", "--allocations", "--jobs", id, "--format", "State"), "COMPLETED"), tasks)
			})
		}
	}
	t.print(b)
	reportSpeeds(b, &t, labs, column, "speed")
}

func countIs(count, wanted int) error {
	if count != wanted {
		return fmt.Errorf("there are %d of %d", count, wanted)
	}
	return nil
}
