package loop_test

import (
	"slices"
	"strings"

	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// This file has the features that are about the use of GPUs, with their checks.

func (sim *simulation) pickGPUOptions(j *job) {
	d := sim.gpuDice
	sometimes := func(f feature, n int) bool { return d.oneIn(n) && sim.features[f] }
	if sometimes(distinctGPUs, 3) {
		j.distinctGPUs = oneOf(d, "true", "true", "true", "false")
	}
	if !j.independent {
		if sometimes(frameworks, 3) {
			j.framework = oneOf(d, "pytorch", "jax", "tensorflow")
		}
		j.sharedIPC = sometimes(sharedIPC, 3)
	}
	// Whole GPUs are different ones anyway.
	for i := range j.groups {
		if j.distinctGPUs != "" || j.framework != "" {
			j.groups[i].milli = oneOf(d, 300, 500, j.groups[i].milli)
		}
	}
}

// ranOnOneGPU reports whether the commands of two members ran on one GPU at the same time.
func ranOnOneGPU(a, b nomadtest.Member) bool {
	overlaps := func(a, b nomadtest.Member) bool {
		return slices.ContainsFunc(a.Commands, func(c nomadtest.Command) bool { return commandRuns(b, c.Started) && holdsGPUs(b, c.Started) })
	}
	return a.Alloc != b.Alloc && a.Shares[0].GPU == b.Shares[0].GPU && (overlaps(a, b) || overlaps(b, a))
}

// checkDistinct: with gang_distinct_gpus no two members of a group run on one GPU, be they of one
// gang or independent, and under a framework no two ranks.
func (a *audit) checkDistinct(att *attempt) {
	if att.job.distinctGPUs != "true" {
		return
	}
	for _, other := range a.attemptsOf(att.job) {
		if other != att && (!att.job.independent || other.independentRank == att.independentRank) {
			continue
		}
		for _, m := range att.members {
			if other.anyMember(func(peer nomadtest.Member) bool {
				return (specGroup(peer) == specGroup(m) || att.job.framework != "") && ranOnOneGPU(m, peer)
			}) {
				a.reportBrokenPromise(3, att.job, "asked for different GPUs, and %.8s had %s with another member", m.Alloc, m.Shares[0].GPU)
				return
			}
		}
	}
}

// checkExclusiveMode: a GPU in that mode gets no fraction.
func (a *audit) checkExclusiveMode(att *attempt) {
	if att.anyMember(func(m nomadtest.Member) bool {
		return m.Shares[0].GPU == a.exclusiveGPU && m.Shares[0].Milli < names.WholeGPU
	}) {
		a.reportBrokenPromise(3, att.job, "got a fraction of %s, which is in exclusive mode", a.exclusiveGPU)
	}
}

// checkRanks: with ranks by topology, those of a node are consecutive, unless members were added.
func (a *audit) checkRanks(j *job) {
	if !j.ranksByTopology || j.independent || j.grows {
		return
	}
	for _, s := range a.samples {
		var nodes []string
		if job := s.jobs[j.id]; job != nil {
			for _, m := range slices.SortedFunc(slices.Values(job.Members), func(a, b report.Member) int { return a.Rank - b.Rank }) {
				nodes = append(nodes, m.Node)
			}
		}
		if sequence := slices.Compact(nodes); len(slices.Compact(slices.Sorted(slices.Values(sequence)))) < len(sequence) {
			a.reportBrokenPromise(8, j, "has its ranks on %v at %s", sequence, s.at)
			return
		}
	}
}

// checkSharingIsTold: a job is warned if its ranks run on one GPU and it has left gang_distinct_gpus
// to its framework, and no other job is.
func (a *audit) checkSharedGPUWarning(j *job) {
	warned := func(job *report.Job) bool {
		return job != nil && strings.Contains(strings.Join(job.Warnings, " "), "NCCL refuses two ranks on one GPU")
	}
	prefers := j.framework != "" && j.distinctGPUs == ""
	shareAny := a.anyMember(j, func(m nomadtest.Member) bool {
		return a.anyMember(j, func(peer nomadtest.Member) bool {
			return peer.Token == m.Token && peer.Alloc != m.Alloc && peer.Shares[0].GPU == m.Shares[0].GPU
		})
	})
	if !prefers || !shareAny {
		if i := slices.IndexFunc(a.samples, func(s sample) bool { return warned(s.jobs[j.id]) }); i >= 0 {
			a.reportBrokenPromise(8, j, "is warned at %s of a shared GPU, without cause", a.samples[i].at)
		}
		return
	}
	if s := a.trueForLongerThan(maxLag, func(s sample) bool {
		active := func(m nomadtest.Member) bool {
			return commandRuns(m, s.at) && holdsGPUs(m, s.at) && !happenedBy(m.Dismissed, s.at)
		}
		job := s.jobs[j.id]
		return job != nil && job.State == report.Running && !warned(job) && a.anyMember(j, func(m nomadtest.Member) bool {
			return active(m) && a.anyMember(j, func(peer nomadtest.Member) bool { return active(peer) && ranOnOneGPU(m, peer) })
		})
	}); s != nil {
		a.reportBrokenPromise(8, j, "has had two ranks on one GPU for long at %s, and no warning", s.at)
	}
}
