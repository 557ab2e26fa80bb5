package life

import (
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// faultReportedWithin is how long a GPU's fault can take to show in Nomad. It covers the device plugin's
// polling, and Nomad's batching of changes to a node.
const faultReportedWithin = 15 * time.Second

// gpuMayBeAtFault reports whether to wait for the report of a faulty GPU before judging a failure. That is so
// if the plugin has refused a GPU, or if the failure was on a real GPU and no restart is left.
func (g *Gang) gpuMayBeAtFault(outOfRestarts bool) bool {
	return slices.ContainsFunc(g.AttemptAllocs(), func(a *nomad.Alloc) bool {
		node := g.Nodes[a.NodeID]
		if a.Status != api.AllocClientStatusFailed || node == nil {
			return false
		}
		for _, task := range a.Tasks {
			if strings.Contains(task.Message, "failed to reserve device "+names.Vendor+"/"+names.MilliType) {
				return true
			}
		}
		return outOfRestarts && slices.ContainsFunc(a.Holdings.GPUs, func(b nomad.TaskShare) bool {
			i := node.GPUIndex(b.UUID)
			return i >= 0 && !node.GPUs[i].Simulated()
		})
	})
}

// AwaitsGPUFault reports whether a failure is not judged yet, since its GPU may still be reported faulty.
func (g *Gang) AwaitsGPUFault() bool {
	r := g.Record
	return r.Current.Cause == record.MemberFailed && g.Now.Before(r.Current.GPUFaultDeadline) && g.gpuMayBeAtFault(g.outOfRestarts())
}

// suspectGPUs returns the GPUs of the member that failed first.
func suspectGPUs(members []Member) []string {
	var first *nomad.Alloc
	for _, m := range members {
		if a := m.Alloc; a != nil && a.Status == api.AllocClientStatusFailed && (first == nil || a.EndIndex < first.EndIndex) {
			first = a
		}
	}
	if first == nil {
		return nil
	}
	var uuids []string
	for _, booking := range first.Holdings.GPUs {
		uuids = append(uuids, booking.UUID)
	}
	return uuids
}

// refundDeadline is until when the last restart is given back if one of the record's SuspectGPUs turns
// out to be faulty, or zero. A task crashes at once, and Nomad takes some seconds to report the fault.
func (g *Gang) refundDeadline() time.Time {
	const reportedWithin = time.Minute
	r := g.Record
	if r == nil || len(r.SuspectGPUs) == 0 || len(r.PastAttempts) == 0 || r.Phase == record.Done {
		return time.Time{}
	}
	return r.PastAttempts[len(r.PastAttempts)-1].Ended.Add(reportedWithin)
}

// owedRefund reports whether the last failure has turned out to be the fault of a GPU, so that its restart is
// to be given back.
func (g *Gang) owedRefund() bool {
	return g.Now.Before(g.refundDeadline()) && slices.ContainsFunc(g.Allocs, func(alloc *nomad.Alloc) bool {
		node := g.Nodes[alloc.NodeID]
		return node != nil && slices.ContainsFunc(node.GPUs, func(gpu nomad.GPU) bool {
			return gpu.Faulty && slices.Contains(g.Record.SuspectGPUs, gpu.UUID)
		})
	})
}
