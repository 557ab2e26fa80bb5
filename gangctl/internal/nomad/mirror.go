package nomad

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"caravan/gangctl/internal/jobspec"
)

// Mirror is a copy of what the controller needs of Nomad's state. Nothing in it ever goes back to an
// older version. One goroutine owns it. The jobs, the lists of allocations and the map of nodes that it
// hands out are never changed afterwards, so others may keep those.
type Mirror struct {
	// Index is a Raft index up to which every change has been seen.
	Index uint64

	entries map[jobspec.Key]*Entry
	nodes   map[string]*Node
	// nodesShared says that nodes has been handed out, and must be copied before it is changed.
	nodesShared bool
	changes     Changes
	// listedIndexes has the index at which each topic was last listed. Older events are ignored.
	listedIndexes map[string]uint64
	// listing is the one that is under way, or nil.
	listing *Listing
}

// Entry is a job with its allocations, which may outlast it.
type Entry struct {
	// Job is nil once it is purged.
	Job *jobspec.Job
	// Allocs is in the order of their creation.
	Allocs []*Alloc
	// Resubmitted is the index of the latest registration. One that changes nothing leaves
	// no other trace.
	Resubmitted uint64
	// SpecSince is the index of the first version that the mirror has seen of Job's jobspec, since it was last started.
	SpecSince uint64
	// Removal is how the last job with this ID left Nomad, or nil if no event has reported that.
	Removal *Removal

	// pendingEvals has the evaluations that Nomad's scheduler has yet to finish.
	pendingEvals []string
	// goneCreateIndex is the CreateIndex of the last job with this ID that has left Nomad.
	goneCreateIndex uint64
	// lookups has the index of each event whose Lookup hasn't been answered, in order.
	lookups []uint64
}

// LookupIndex returns the Raft index of the oldest event about the job that still waits for its Lookup, or 0.
// Until then the entry lacks that change, and may have later ones.
func (e Entry) LookupIndex() uint64 {
	if len(e.lookups) == 0 {
		return 0
	}
	return e.lookups[0]
}

// Changes names what has changed in a mirror.
type Changes struct {
	Jobs map[jobspec.Key]bool
	// Nodes has IDs.
	Nodes map[string]bool
}

func noChanges() Changes { return Changes{Jobs: map[jobspec.Key]bool{}, Nodes: map[string]bool{}} }

// NewMirror returns an empty mirror.
func NewMirror() *Mirror {
	return &Mirror{
		entries: map[jobspec.Key]*Entry{}, nodes: map[string]*Node{}, listedIndexes: map[string]uint64{},
		changes: noChanges(),
	}
}

// TakeChanges returns what has changed since the last call.
func (m *Mirror) TakeChanges() Changes {
	changes := m.changes
	m.changes = noChanges()
	return changes
}

// Entry returns an empty one for a job of which nothing is known.
func (m *Mirror) Entry(key jobspec.Key) Entry {
	if e := m.entries[key]; e != nil {
		return *e
	}
	return Entry{}
}

// Has reports whether anything is known of a job.
func (m *Mirror) Has(key jobspec.Key) bool { return m.entries[key] != nil }

// edit returns the entry to change, and notes the change.
func (m *Mirror) edit(key jobspec.Key) *Entry {
	if m.entries[key] == nil {
		m.entries[key] = &Entry{}
	}
	m.changes.Jobs[key] = true
	return m.entries[key]
}

// Settled reports whether Nomad has done all that it will do about a job's current version,
// and the mirror shows it.
func (m *Mirror) Settled(job *jobspec.Job) bool {
	return m.SeenRegistration(job) && len(m.Entry(job.Key).pendingEvals) == 0
}

// SeenRegistration reports whether all events of a job's registration have been seen. The job and its evaluation
// come as two events of one index, so only a later index tells. That may be about any other job, and so
// the answer can turn true without a change to the job's entry.
func (m *Mirror) SeenRegistration(job *jobspec.Job) bool {
	return m.Index > job.Index || m.listedIndexes[topicJob] >= job.Index
}

// JobRead is the answer to a read of a job.
type JobRead struct {
	Key jobspec.Key
	// Before is the job that was known when the read began, and Found what the read returned. Either may be nil.
	Before, Found *jobspec.Job
}

// ApplyRead records what a read has found. If that is no job, one that has taken the ID since stays.
func (m *Mirror) ApplyRead(read JobRead) {
	current := m.Entry(read.Key).Job
	switch {
	case read.Found != nil:
		m.setJob(read.Found)
	case read.Before != nil && current != nil && current.CreateIndex <= read.Before.CreateIndex:
		e := m.edit(read.Key)
		e.Job, e.goneCreateIndex = nil, current.CreateIndex
	}
}

func (m *Mirror) setJob(job *jobspec.Job) {
	if e := m.Entry(job.Key); job.CreateIndex > e.goneCreateIndex && (e.Job == nil || job.ModifyIndex > e.Job.ModifyIndex) {
		edited := m.edit(job.Key)
		if !job.Continues(e.Job) {
			edited.SpecSince = job.Index
		}
		edited.Job = job
	}
}

func (m *Mirror) setAlloc(alloc *Alloc) {
	allocs := m.Entry(alloc.Job).Allocs
	i, found := slices.BinarySearchFunc(allocs, alloc, byCreation)
	if !found {
		alloc.Holdings = cmp.Or(alloc.Holdings, &Holdings{})
		m.edit(alloc.Job).Allocs = slices.Concat(allocs[:i], []*Alloc{alloc}, allocs[i:])
		return
	}
	old := allocs[i]
	if alloc.ModifyIndex <= old.ModifyIndex {
		return
	}
	// A list has neither of these.
	alloc.Holdings, alloc.Replaces = cmp.Or(alloc.Holdings, old.Holdings), cmp.Or(alloc.Replaces, old.Replaces)
	// One that Nomad had given up has really ended only when its node says so.
	if old.EndIndex != 0 && !alloc.Live() && old.Lost() == alloc.Lost() {
		alloc.EndIndex = old.EndIndex
	}
	allocs = slices.Clone(allocs)
	allocs[i] = alloc
	m.edit(alloc.Job).Allocs = allocs
}

// dropAllocs removes some of a job's allocations.
func (m *Mirror) dropAllocs(key jobspec.Key, drop func(*Alloc) bool) {
	if allocs := m.Entry(key).Allocs; slices.ContainsFunc(allocs, drop) {
		m.edit(key).Allocs = slices.DeleteFunc(slices.Clone(allocs), drop)
	}
}

// changeAllocs replaces some of a job's allocations by changed copies.
func (m *Mirror) changeAllocs(key jobspec.Key, pick func(*Alloc) bool, change func(*Alloc)) {
	allocs := m.Entry(key).Allocs
	if !slices.ContainsFunc(allocs, pick) {
		return
	}
	allocs = slices.Clone(allocs)
	for i, alloc := range allocs {
		if pick(alloc) {
			allocs[i] = new(*alloc)
			change(allocs[i])
		}
	}
	m.edit(key).Allocs = allocs
}

func byCreation(a, b *Alloc) int {
	return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.ID, b.ID))
}

// Nodes returns the nodes by ID.
func (m *Mirror) Nodes() map[string]*Node {
	m.nodesShared = true
	return m.nodes
}

// setNode removes the node if it is nil.
func (m *Mirror) setNode(id string, node *Node) {
	old := m.nodes[id]
	if node == nil && old == nil || node != nil && old != nil && node.ModifyIndex <= old.ModifyIndex {
		return
	}
	if m.nodesShared {
		m.nodes, m.nodesShared = maps.Clone(m.nodes), false
	}
	m.changes.Nodes[id] = true
	if node == nil {
		delete(m.nodes, id)
	} else {
		m.nodes[id] = node
	}
}

type wireEval struct {
	ID, Namespace, JobID, Status, TriggeredBy string
	CreateIndex                               uint64
	WaitUntil                                 string
}

const (
	evalPending  = "pending"
	evalRegister = "job-register"
)

func (w wireEval) job() jobspec.Key { return jobspec.Key{Namespace: w.Namespace, ID: w.JobID} }

// unfinished leaves out an evaluation that waits for a set time. That is a retry, and may be minutes away.
func (w wireEval) unfinished() bool {
	delayed := w.WaitUntil > "0002"
	return w.Status == evalPending && !delayed && w.TriggeredBy != "failed-follow-up"
}

// noteEval brings what an entry knows of its evaluations up to date with one of them.
func (e *Entry) noteEval(eval wireEval) {
	e.pendingEvals = slices.DeleteFunc(slices.Clone(e.pendingEvals), func(id string) bool { return id == eval.ID })
	if eval.unfinished() {
		e.pendingEvals = append(e.pendingEvals, eval.ID)
	}
	if eval.TriggeredBy == evalRegister {
		e.Resubmitted = max(e.Resubmitted, eval.CreateIndex)
	}
}

// Jobs returns the jobs that Nomad has.
func (m *Mirror) Jobs() iter.Seq[*jobspec.Job] {
	return func(yield func(*jobspec.Job) bool) {
		for _, e := range m.entries {
			if e.Job != nil && !yield(e.Job) {
				return
			}
		}
	}
}
