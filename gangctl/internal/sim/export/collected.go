package export

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/sim/trace"
)

// addRun adds those groups of a run's attempts that Nomad no longer has all allocations of. It takes the rest of
// their allocations out of inNomad, so that none counts twice.
func (h *History) addRun(run *report.Run, inNomad map[string]*api.AllocationListStub, models []string, now time.Time) error {
	var spec api.Job
	if len(run.Jobspec) > 0 {
		if err := json.Unmarshal(run.Jobspec, &spec); err != nil {
			return fmt.Errorf("read the jobspec that the history has of %s: %w", run.ID, err)
		}
	}
	groups := map[string][]report.Booking{}
	for _, b := range run.Bookings {
		if inNomad[b.AllocID] != nil {
			h.owners[b.AllocID] = run.User
		}
		// A member that never ran has no length of time.
		if !b.From.IsZero() && !b.From.Equal(b.Until) {
			name := fmt.Sprintf("%s/%s/attempt%d", b.Job, b.Group, b.Attempt)
			groups[name] = append(groups[name], b)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		bookings := groups[name]
		if !slices.ContainsFunc(bookings, func(b report.Booking) bool { return inNomad[b.AllocID] == nil }) {
			continue
		}
		for _, b := range bookings {
			delete(inNomad, b.AllocID)
		}
		job := h.convertBookings(run, bookings, now)
		job.Name = name
		if !addGroupFields(&job, &spec, bookings[0].Group, models) {
			h.WithoutJobspec++
		}
		// The history has these as they were last changed.
		job.Queue, job.Priority, job.Walltime = cmp.Or(bookings[0].Queue, job.Queue), cmp.Or(run.Priority, job.Priority), cmp.Or(run.WalltimeSeconds, job.Walltime)
		h.Jobs = append(h.Jobs, job)
		h.Collected++
	}
	return nil
}

func (h *History) convertBookings(run *report.Run, bookings []report.Booking, now time.Time) trace.Job {
	job := trace.Job{Namespace: run.Namespace, User: run.User, Priority: trace.DefaultPriority}
	ranks, first, last := map[int]bool{}, seconds(bookings[0].From), 0.0
	for _, b := range bookings {
		ranks[b.Rank] = true
		first, last = min(first, seconds(b.From)), max(last, seconds(cmp.Or(b.Until, now)))
	}
	job.Members, job.Duration, job.Arrival = len(ranks), max(last-first, 1), min(first, seconds(waitedFrom(run, bookings[0])))
	var shares []int
	for _, gpu := range bookings[0].GPUs {
		shares = append(shares, gpu.Milli)
	}
	h.setShares(&job, shares)
	return job
}

// waitedFrom returns the submission, or for a later attempt the end of the one before.
func waitedFrom(run *report.Run, booking report.Booking) time.Time {
	from := run.Submitted
	for i := 0; booking.Attempt > 1 && i < len(run.Bookings); i++ {
		if b := &run.Bookings[i]; b.Job == booking.Job && b.Attempt == booking.Attempt-1 && b.Until.After(from) {
			from = b.Until
		}
	}
	return from
}

// addGroupFields adds what only the jobspec says, and reports whether that has the group.
func addGroupFields(job *trace.Job, spec *api.Job, name string, models []string) bool {
	group := spec.LookupTaskGroup(name)
	if group == nil {
		return false
	}
	addOptions(job, spec, name, models)
	for _, task := range group.Tasks {
		if r := task.Resources; r != nil {
			job.CPU += int64(*cmp.Or(r.CPU, new(0)))
			job.Memory += int64(*cmp.Or(r.MemoryMB, new(0)))
		}
	}
	return true
}
