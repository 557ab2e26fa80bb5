package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/names"
	"caravan/internal/placement"
)

// History is the jobs that Nomad or the controller's history remembers.
type History struct {
	// Jobs has one for each group of each version of a job that ran, in the order of arrival.
	// Times are in seconds from the first arrival.
	Jobs []trace.Job
	// Unstarted counts the allocations left out because they never ran, and Rounded the jobs whose
	// shares of different sizes had to be given one size.
	Unstarted, Rounded int
	// Collected counts the jobs that are from the controller's history, and WithoutJobspec those of them
	// whose CPU and memory are unknown.
	Collected, WithoutJobspec int

	// owners has, by ID, those of Nomad's allocations that the controller's history knows.
	owners map[string]string
}

// Source says which jobs to read.
type Source struct {
	// Namespace is "*" for all.
	Namespace string
	// Since leaves out what ended before it. Past must have done so too.
	Since time.Time
	// Past has the runs of the controller's history, with their bookings and jobspecs.
	Past iter.Seq2[report.Run, error]
	// Present has the controller's jobs, for the owners of those that Past lacks.
	Present []report.Job
}

type jobKey struct{ namespace, id string }

// attempt is the allocations of one group in one version of a job.
type attempt struct {
	jobKey
	version uint64
	group   string
}

// Jobs reads the jobs that have run. What still runs ends at now. The models are those of the cluster,
// against which constraints are resolved.
func Jobs(ctx context.Context, client *api.Client, source Source, models []string, now time.Time) (History, error) {
	h := History{owners: map[string]string{}}
	allocs, err := h.listAllocs(ctx, client, source.Namespace)
	if err != nil {
		return h, err
	}
	for run, err := range source.Past {
		if err == nil {
			err = h.addRun(&run, allocs, models, now)
		}
		if err != nil {
			return h, err
		}
	}
	attempts := groupAllocs(allocs, source.Since, now)
	presentOwners := map[jobKey]string{}
	for _, job := range source.Present {
		presentOwners[jobKey{job.Namespace, job.ID}] = job.User
	}
	var versions []*api.Job
	var versionsOf jobKey
	for _, a := range slices.SortedFunc(maps.Keys(attempts), compareAttempts) {
		if a.jobKey != versionsOf {
			versionsOf = a.jobKey
			if versions, err = readVersions(ctx, client, versionsOf); err != nil {
				return h, err
			}
		}
		job := h.convert(a, attempts[a], now)
		addJobspecFields(&job, a, versions, models)
		owning := a.jobKey
		if derived, ok := jobspec.ParseDerivedID(jobspec.Key{Namespace: a.namespace, ID: a.id}); ok {
			owning.id = derived.Parent.ID
		}
		job.User = cmp.Or(h.owners[attempts[a][0].ID], presentOwners[a.jobKey], presentOwners[owning])
		h.Jobs = append(h.Jobs, job)
	}
	trace.SortByArrival(h.Jobs)
	for i := len(h.Jobs) - 1; i >= 0; i-- {
		h.Jobs[i].Arrival -= h.Jobs[0].Arrival
	}
	return h, nil
}

func compareAttempts(a, b attempt) int {
	return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.id, b.id), cmp.Compare(a.version, b.version), cmp.Compare(a.group, b.group))
}

// groupAllocs leaves out the attempts that ended before since.
func groupAllocs(allocs map[string]*api.AllocationListStub, since, now time.Time) map[attempt][]*api.AllocationListStub {
	attempts, recent := map[attempt][]*api.AllocationListStub{}, map[attempt]bool{}
	for _, id := range slices.Sorted(maps.Keys(allocs)) {
		alloc := allocs[id]
		a := attempt{jobKey{alloc.Namespace, alloc.JobID}, alloc.JobVersion, alloc.TaskGroup}
		_, end := runTimes(alloc, now)
		attempts[a], recent[a] = append(attempts[a], alloc), recent[a] || !end.Before(since)
	}
	maps.DeleteFunc(attempts, func(a attempt, _ []*api.AllocationListStub) bool { return !recent[a] })
	return attempts
}

// listAllocs returns those that have run, by their IDs.
func (h *History) listAllocs(ctx context.Context, client *api.Client, namespace string) (map[string]*api.AllocationListStub, error) {
	allocs := map[string]*api.AllocationListStub{}
	q := query(ctx, namespace)
	q.Params, q.PerPage = map[string]string{"resources": "true"}, 1000
	for {
		page, meta, err := client.Allocations().List(q)
		if err != nil {
			return nil, fmt.Errorf("list the allocations: %w", err)
		}
		for _, alloc := range page {
			if start, _ := runTimes(alloc, time.Time{}); start.IsZero() || alloc.AllocatedResources == nil {
				h.Unstarted++
				continue
			}
			allocs[alloc.ID] = alloc
		}
		if q.NextToken = meta.NextToken; q.NextToken == "" {
			return allocs, nil
		}
	}
}

// readVersions returns a job's versions, or none if it was purged.
func readVersions(ctx context.Context, client *api.Client, job jobKey) ([]*api.Job, error) {
	versions, _, _, err := client.Jobs().Versions(job.id, false, query(ctx, job.namespace))
	var response api.UnexpectedResponseError
	if err != nil && (!errors.As(err, &response) || response.StatusCode() != http.StatusNotFound) {
		return nil, fmt.Errorf("read job %s: %w", job.id, err)
	}
	return versions, nil
}

// runTimes returns when an allocation's tasks ran. The start is zero if none did.
func runTimes(alloc *api.AllocationListStub, now time.Time) (start, end time.Time) {
	for name, task := range alloc.TaskStates {
		if name == names.GateTask || task.StartedAt.IsZero() {
			continue
		}
		if start.IsZero() || task.StartedAt.Before(start) {
			start = task.StartedAt
		}
		if task.FinishedAt.After(end) {
			end = task.FinishedAt
		}
	}
	switch {
	case alloc.ClientStatus == api.AllocClientStatusRunning:
		end = now
	case end.IsZero():
		// A lost allocation never reports its end.
		end = time.Unix(0, alloc.ModifyTime)
	}
	return start, end
}

// seconds returns a Unix time in whole seconds, which keeps the files easy to read.
func seconds(t time.Time) float64 { return float64(t.Unix()) }

func (h *History) convert(a attempt, allocs []*api.AllocationListStub, now time.Time) trace.Job {
	job := trace.Job{Name: fmt.Sprintf("%s/%s/v%d", a.id, a.group, a.version), Namespace: a.namespace, Priority: trace.DefaultPriority}
	members := map[string]bool{}
	first, last := seconds(now), 0.0
	job.Arrival = first
	for _, alloc := range allocs {
		start, end := runTimes(alloc, now)
		members[alloc.Name] = true
		first, last = min(first, seconds(start)), max(last, seconds(end))
		job.Arrival = min(job.Arrival, seconds(time.Unix(0, alloc.CreateTime)))
	}
	job.Members, job.Duration = len(members), max(last-first, 1)
	var shares []int
	for name, task := range allocs[0].AllocatedResources.Tasks {
		if name != names.GateTask {
			job.CPU, job.Memory = job.CPU+task.Cpu.CpuShares, job.Memory+task.Memory.MemoryMB
			shares = append(shares, taskShares(task)...)
		}
	}
	h.setShares(&job, shares)
	return job
}

// setShares takes the milli of each of one member's shares.
func (h *History) setShares(job *trace.Job, shares []int) {
	if len(shares) == 0 {
		return
	}
	job.GPUs, job.Milli = len(shares), shares[0]
	if slices.Min(shares) != slices.Max(shares) {
		total := placement.Task{Shares: shares}.Milli()
		job.GPUs, job.Milli = (total+names.WholeGPU-1)/names.WholeGPU, min(total, names.WholeGPU)
		h.Rounded++
	}
}

func taskShares(task *api.AllocatedTaskResources) (shares []int) {
	for _, device := range task.Devices {
		switch milli := names.SliceMilli(device.Type) * len(device.DeviceIDs); {
		case device.Vendor != names.Vendor:
		case device.Type == names.NvidiaType:
			shares = append(shares, slices.Repeat([]int{names.WholeGPU}, len(device.DeviceIDs))...)
		case milli > 0:
			shares = append(shares, milli)
		}
	}
	return shares
}
