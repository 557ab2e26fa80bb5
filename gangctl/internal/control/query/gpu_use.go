package query

import (
	"fmt"
	"math"
	"slices"
	"time"

	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/sched"
)

// BookedShares returns the milli that each task holds of each GPU, and the IDs of the nodes of those GPUs.
func BookedShares(s *state.State) (held map[gpuuse.Key]int, nodeIDs []string) {
	held = map[gpuuse.Key]int{}
	for _, j := range s.Jobs {
		j.EachBookedShare(func(alloc *nomad.Alloc, share nomad.TaskShare) {
			held[gpuuse.KeyOf(alloc, share)] += share.Milli
			nodeIDs = append(nodeIDs, alloc.NodeID)
		})
	}
	slices.Sort(nodeIDs)
	return held, slices.Compact(nodeIDs)
}

// usePercent returns nil if the use of a share is unknown. Several shares that one task has of one GPU each get
// their part.
func usePercent(s *state.State, alloc *nomad.Alloc, share nomad.TaskShare) *float64 {
	sample, known := s.GPUUse[gpuuse.KeyOf(alloc, share)]
	if !known || !alloc.Live() || alloc.Lost() {
		return nil
	}
	return new(math.Round(100*sample.Percent*float64(share.Milli)/float64(sample.Milli)) / 100)
}

// reportIdleness adds the warning of a running gang that is idle.
func reportIdleness(s *state.State, j *state.Job, out *report.Job) {
	if len(s.Decision.Idle) == 0 {
		return
	}
	notice, idle := s.Decision.Idle[j.Key.String()]
	if !idle {
		return
	}
	out.IdleSince, out.IdleGPUMilli = snapshot.Time(notice.Since), 0
	j.EachBookedShare(func(_ *nomad.Alloc, share nomad.TaskShare) { out.IdleGPUMilli += share.Milli })
	subject := "the job is idle: "
	if j.IsDerived() {
		subject = j.Key.ID + " is idle: "
	}
	out.Warnings = append(out.Warnings, subject+notice.Text+idleDeadline(s.Config.Sched.IdlePolicyOf(out.Queue), notice, j))
}

// idleDeadline ends a notice with the times of the warning and of the end of its grace, once there are such.
func idleDeadline(policy *sched.IdlePolicy, notice sched.IdleNotice, j *state.Job) string {
	if policy == nil || notice.WarningDue || notice.Action == sched.IdleWarn || j.Record == nil || j.Record.Current.IdleWarning.At.IsZero() {
		return ""
	}
	const layout = time.DateTime + " MST"
	warned := j.Record.Current.IdleWarning.At.UTC()
	end := warned.Add(time.Duration(policy.Grace * float64(time.Second)))
	return fmt.Sprintf("; it was warned at %s, so it has until %s", warned.Format(layout), end.Format(layout))
}
