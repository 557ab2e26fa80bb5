package jobspec

import (
	"encoding/json"
	"sync"
)

// Reader reads jobs as Read does, and remembers the recent ones, since Nomad sends a whole job again whenever
// its status changes. The zero value is ready, and safe for concurrent use.
type Reader struct {
	mu     sync.Mutex
	recent map[versionID]*Job
}

// versionID is equal for two copies of a job that differ only in their status.
type versionID struct {
	Key
	CreateIndex, JobModifyIndex, Version uint64
	SubmitTime                           int64
	Stop                                 bool
	// Payload is compressed in an event, and plain in the answer to a request.
	Payload string
}

// Read returns what the function Read would, except that Raw and Spec may have an earlier status.
func (r *Reader) Read(raw []byte) (*Job, error) {
	var head struct {
		versionID
		Status      string
		ModifyIndex uint64
	}
	if err := json.Unmarshal(raw, &head); err != nil {
		return Read(raw)
	}
	r.mu.Lock()
	known := r.recent[head.versionID]
	r.mu.Unlock()
	if known != nil {
		job := *known
		job.Dead, job.ModifyIndex = head.Status == statusDead, head.ModifyIndex
		return &job, nil
	}
	job, err := Read(raw)
	if err == nil {
		r.keep(head.versionID, job)
	}
	return job, err
}

func (r *Reader) keep(e versionID, job *Job) {
	const mostJobs = 1024
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.recent == nil || len(r.recent) >= mostJobs {
		r.recent = map[versionID]*Job{}
	}
	r.recent[e] = job
}
