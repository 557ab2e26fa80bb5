package nomad

import (
	"sync"

	"caravan/gangctl/internal/jobspec"
)

// strays knows the jobs that Replace made by accident, and has purged. That happens when the job to
// replace leaves Nomad between Nomad's check and its write. The mirror must not hear of a stray: it
// would look like a user's new job, and its purge would hide how the real one left.
type strays struct {
	mutex sync.Mutex
	// replacing has the job of each Replace that is under way, by a channel that is closed at its end.
	replacing map[chan struct{}]*jobspec.Job
	// purged has the CreateIndex of each stray.
	purged map[uint64]bool
}

func newStrays() *strays {
	return &strays{replacing: map[chan struct{}]*jobspec.Job{}, purged: map[uint64]bool{}}
}

// begin notes that a job is being replaced, until end is called.
func (s *strays) begin(current *jobspec.Job) (end func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	done := make(chan struct{})
	s.replacing[done] = current
	return func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		delete(s.replacing, done)
		close(done)
	}
}

func (s *strays) add(job *jobspec.Job) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.purged[job.CreateIndex] = true
}

// has reports whether a job is a stray. The event of one comes before Replace knows what it has made,
// so this waits for any Replace that may have made the job.
func (s *strays) has(job *jobspec.Job) bool {
	s.mutex.Lock()
	var suspects []chan struct{}
	for done, current := range s.replacing {
		if current.Key == job.Key && current.CreateIndex < job.CreateIndex {
			suspects = append(suspects, done)
		}
	}
	s.mutex.Unlock()
	for _, done := range suspects {
		<-done
	}
	return s.madeAt(job.CreateIndex)
}

// madeAt reports whether the write at a Raft index made a stray.
func (s *strays) madeAt(index uint64) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.purged[index]
}
