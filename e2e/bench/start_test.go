//go:build bench

package bench

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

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

// The ways to submit a job, and the columns of the tables.
const (
	plainGPUs = "plain-gpus"
	gangGPUs  = "gang-gpus"
	submitted = "submit"
	srun      = "srun"
	sbatch    = "sbatch"
)

var only = flag.String("ways", "", "a regular expression for the ways to submit that BenchmarkStart compares; by default all")

// BenchmarkStart times a job of 8 members that fills four nodes. It takes the start, from the
// submitting command's own start to the last member's, and then the hand-over, from the last
// member's end to the last start of an equal job that has been waiting for its room.
func BenchmarkStart(b *testing.B) {
	c := harness.Start(b, harness.Options{Nodes: slices.Repeat([]harness.NodeSpec{{GPUs: nodeGPUs, MemoryMB: nodeMemory}}, startNodes)})
	const device = "nvidia/milligpu"
	ways := []way{
		jobRun(c, "plain", job{driver: "raw_exec"}),
		jobRun(c, "gang", job{driver: names.Driver, held: true}),
		jobRun(c, plainGPUs, job{driver: "raw_exec", device: device, slices: names.WholeGPU}),
		jobRun(c, gangGPUs, job{driver: names.Driver, device: device, slices: names.WholeGPU, held: true}),
		gangctlSubmit(c),
	}
	if err := slurm.Available(); err != nil {
		fmt.Println("Slurm takes no part:", err)
	} else {
		s := slurm.Start(b, startNodes, nodeGPUs)
		ways = append(ways, slurmRun(b, s), slurmBatch(b, s))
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
	for _, baseline := range []string{plainGPUs, srun, sbatch} {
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
