package nomad

import (
	"cmp"
	"slices"

	"caravan/gangctl/internal/jobspec"
)

// Mirror is a copy of what the controller needs of Nomad's state. Nothing in it ever goes back
// to an older version. It may be read concurrently while nothing changes it.
type Mirror struct {
	Entries map[jobspec.Key]*Entry
	Nodes   map[string]*Node
	// NodeChanges grows whenever Nodes changes.
	NodeChanges uint64
	// Index is a Raft index up to which everything has been seen.
	Index uint64
	// Needed, if set, names the jobs whose ended allocations, and Removal, stay in the mirror though
	// Nomad has collected them. since is the index after which an allocation must have been made.
	Needed func(jobspec.Key) (since uint64, needed bool)
	// listed has the index at which each topic was last listed. Older events are no news.
	listed map[string]uint64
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
	// Removal is how the last job with this ID left Nomad, if an event has told.
	Removal *Removal
	// pending has the evaluations that Nomad's scheduler has yet to finish.
	pending []string
	// gone is the CreateIndex of the job that was purged.
	gone uint64
}

// NewMirror returns an empty mirror.
func NewMirror() *Mirror {
	return &Mirror{Entries: map[jobspec.Key]*Entry{}, Nodes: map[string]*Node{}, listed: map[string]uint64{}}
}

// Entry never returns nil.
func (m *Mirror) Entry(key jobspec.Key) *Entry {
	if e := m.Entries[key]; e != nil {
		return e
	}
	return &Entry{}
}

func (m *Mirror) needed(key jobspec.Key) (since uint64, needed bool) {
	if m.Needed == nil {
		return 0, false
	}
	return m.Needed(key)
}

func (m *Mirror) ensure(key jobspec.Key) *Entry {
	if m.Entries[key] == nil {
		m.Entries[key] = &Entry{}
	}
	return m.Entries[key]
}

// Settled reports whether Nomad has done all that it will do about a job's current version,
// and the mirror shows it.
func (m *Mirror) Settled(job *jobspec.Job) bool {
	// A job and its evaluation come as two events of one index.
	seen := m.Index > job.Index || m.listed[topicJob] >= job.Index
	return seen && len(m.Entry(job.Key).pending) == 0
}

// SetJob records a job that was read, or with nil that there is none.
func (m *Mirror) SetJob(key jobspec.Key, job *jobspec.Job) {
	e := m.ensure(key)
	switch {
	case job == nil && e.Job != nil:
		e.Job, e.gone = nil, e.Job.CreateIndex
	case job != nil && job.CreateIndex > e.gone && (e.Job == nil || job.ModifyIndex > e.Job.ModifyIndex):
		e.Job = job
	}
}

func (m *Mirror) setAlloc(alloc *Alloc) {
	e := m.ensure(alloc.Job)
	i, found := slices.BinarySearchFunc(e.Allocs, alloc, byCreation)
	if !found {
		alloc.Holdings = cmp.Or(alloc.Holdings, &Holdings{})
		e.Allocs = slices.Insert(e.Allocs, i, alloc)
	} else if old := e.Allocs[i]; alloc.ModifyIndex > old.ModifyIndex {
		// A list has neither of these.
		alloc.Holdings, alloc.Replaces = cmp.Or(alloc.Holdings, old.Holdings), cmp.Or(alloc.Replaces, old.Replaces)
		if old.EndIndex != 0 && !alloc.Live() {
			alloc.EndIndex = old.EndIndex
		}
		e.Allocs[i] = alloc
	}
}

func byCreation(a, b *Alloc) int {
	return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.ID, b.ID))
}

func (m *Mirror) setNode(id string, node *Node) {
	switch old := m.Nodes[id]; {
	case node == nil && old != nil:
		delete(m.Nodes, id)
		m.NodeChanges++
	case node != nil && (old == nil || node.ModifyIndex > old.ModifyIndex):
		m.Nodes[id] = node
		m.NodeChanges++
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

func (m *Mirror) setEval(eval wireEval) {
	e := m.ensure(jobspec.Key{Namespace: eval.Namespace, ID: eval.JobID})
	e.pending = slices.DeleteFunc(e.pending, func(id string) bool { return id == eval.ID })
	// An evaluation that waits for a set time is a retry, and may be minutes away.
	delayed := eval.WaitUntil > "0002"
	if eval.Status == evalPending && !delayed && eval.TriggeredBy != "failed-follow-up" {
		e.pending = append(e.pending, eval.ID)
	}
	if eval.TriggeredBy == evalRegister {
		e.Resubmitted = max(e.Resubmitted, eval.CreateIndex)
	}
}

// SortedNodes returns the nodes by name.
func (m *Mirror) SortedNodes() []*Node {
	nodes := make([]*Node, 0, len(m.Nodes))
	for _, node := range m.Nodes {
		nodes = append(nodes, node)
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return nodes
}
