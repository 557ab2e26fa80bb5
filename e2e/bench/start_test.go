//go:build bench

package bench

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/slurm"
	"caravan/internal/names"
)

const (
	startNodes  = 4
	nodeGPUs    = 2
	gangSize    = startNodes * nodeGPUs
	nodeMemory  = 8000
	startRounds = 10
)

// The names of the ways to submit a job that ratios are reported for.
const (
	plainGPUs   = "plain-gpus"
	submitted   = "submit"
	sbatch      = "sbatch"
	tunedSbatch = "sbatch-tuned"
	tunedSrun   = "srun-tuned"
)

var only = flag.String("ways", "", "a regular expression for the ways to submit that BenchmarkStart compares; by default all")

// BenchmarkStart times a job of 8 members that fills four nodes. It takes the start, from the
// submitting command's own start to the last member's, and then the hand-over, from the last
// member's end to the last start of an equal job that has been waiting for its room.
func BenchmarkStart(b *testing.B) {
	c := harness.Start(b, harness.Options{Nodes: slices.Repeat([]harness.NodeSpec{{GPUs: nodeGPUs, MemoryMB: nodeMemory}}, startNodes)})
	node, _, err := c.API.Nodes().Info(c.Node(1).ID, nil)
	require.NoError(b, err)
	if node.Attributes[names.NodeAttrTaskAPI] != "true" {
		fmt.Println("Gates need templates here, which are slower: the driver is old, or TMPDIR is longer than /tmp.")
	}
	const device = "nvidia/milligpu"
	ways := []way{
		jobRun(c, "plain", job{driver: "raw_exec"}),
		jobRun(c, "gang", job{driver: names.Driver, held: true}),
		jobRun(c, plainGPUs, job{driver: "raw_exec", device: device, slices: names.WholeGPU}),
		// Without the hold, this shows what the driver takes, apart from the controller and the gate.
		jobRun(c, "driver-gpus", job{driver: names.Driver, device: device, slices: names.WholeGPU}),
		jobRun(c, "gang-gpus", job{driver: names.Driver, device: device, slices: names.WholeGPU, held: true}),
		gangctlSubmit(c),
	}
	if err := slurm.Available(); err != nil {
		fmt.Println("Slurm takes no part:", err)
	} else {
		// By default Slurm leaves 3 s between two turns of its scheduler, which delays a hand-over that
		// follows a submission closely. The tuned cluster is as quick as one that has long been idle.
		usual, tuned := slurm.Start(b, startNodes, nodeGPUs), slurm.Start(b, startNodes, nodeGPUs, "SchedulerParameters=batch_sched_delay=0")
		ways = append(ways, slurmBatch(b, usual, sbatch), slurmBatch(b, tuned, tunedSbatch), slurmRun(b, tuned, tunedSrun))
	}
	ways = slices.DeleteFunc(ways, func(w way) bool { return !regexp.MustCompile(*only).MatchString(w.name) })

	starts, handOvers := &timeline{name: "start", since: "submission"}, &timeline{name: "handover", since: "last exit of the job before"}
	rounds := scaled(startRounds)
	for round := range rounds {
		for _, w := range inTurn(round, ways) {
			// Nomad's clients and Slurm's scheduler act on timers of up to a second, which the rounds sample evenly.
			runPair(b, w, time.Second+time.Second*time.Duration(round)/time.Duration(rounds), starts, handOvers)
		}
	}
	starts.print(b)
	handOvers.print(b)
	starts.reportRatio(b, "gang", "plain")
	for _, baseline := range []string{plainGPUs, sbatch, tunedSbatch, tunedSrun} {
		starts.reportRatio(b, submitted, baseline)
		handOvers.reportRatio(b, submitted, baseline)
	}
}

// runPair starts one job on the empty cluster, lets a second wait for a while, and then ends the first.
func runPair(b *testing.B, w way, wait time.Duration, starts, handOvers *timeline) {
	first, second := newMembers(b), newMembers(b)
	submission := time.Now()
	firstID := w.submit(first.command())
	firstStarts := first.waitStarted()

	secondID := w.submit(second.command())
	time.Sleep(wait)
	lastEnd := first.end()
	secondStarts := second.waitStarted()
	second.end()

	before, after := w.finish(firstID), w.finish(secondID)
	starts.add(w.name, submission, before.starting, firstStarts)
	delete(after.starting, stageRegistered)
	handOvers.add(w.name, lastEnd, before.ending.and(after.starting), secondStarts)
}
