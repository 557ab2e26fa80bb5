package jobspec

import (
	"encoding/json"
	"runtime"
	"sync"
	"weak"
)

// Reader reads jobs as Read does, and remembers each for as long as it is in use, since Nomad sends a whole job
// again whenever its status changes, and when it collects it. The zero value is ready, and safe for concurrent use.
type Reader struct {
	mu    sync.Mutex
	known map[versionID]weak.Pointer[Job]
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
	known := r.known[head.versionID].Value()
	r.mu.Unlock()
	if known != nil {
		job := *known
		job.Dead, job.ModifyIndex, job.copyOf = head.Status == statusDead, head.ModifyIndex, known
		return &job, nil
	}
	job, err := Read(raw)
	if err == nil {
		r.keep(head.versionID, job)
	}
	return job, err
}

func (r *Reader) keep(id versionID, job *Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known == nil {
		r.known = map[versionID]weak.Pointer[Job]{}
	}
	r.known[id] = weak.Make(job)
	runtime.AddCleanup(job, r.forget, id)
}

func (r *Reader) forget(id versionID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known[id].Value() == nil {
		delete(r.known, id)
	}
}
