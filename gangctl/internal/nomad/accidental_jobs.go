package nomad

import (
	"sync"

	"caravan/gangctl/internal/jobspec"
)

// accidentalJobs holds the jobs that Replace created by accident, and has purged. That happens when the job to
// replace leaves Nomad between Nomad's index check and its write. The mirror must not hear of such a job: it
// would look like a user's new job, and its purge would hide how the real one left.
type accidentalJobs struct {
	mutex sync.Mutex
	// replacing has the job of each Replace that is under way, by a channel that is closed at its end.
	replacing map[chan struct{}]*jobspec.Job
	// purged has the CreateIndex of each accidental job.
	purged map[uint64]bool
}

func newAccidentalJobs() *accidentalJobs {
	return &accidentalJobs{replacing: map[chan struct{}]*jobspec.Job{}, purged: map[uint64]bool{}}
}

// beginReplace notes that a job is being replaced, until end is called.
func (s *accidentalJobs) beginReplace(current *jobspec.Job) (end func()) {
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

func (s *accidentalJobs) add(job *jobspec.Job) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.purged[job.CreateIndex] = true
}

// contains reports whether a job is accidental. Its event comes before Replace knows what it has created,
// so this waits for any Replace that may have created the job.
func (s *accidentalJobs) contains(job *jobspec.Job) bool {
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
	return s.createdAt(job.CreateIndex)
}

// createdAt reports whether the write at a Raft index created an accidental job.
func (s *accidentalJobs) createdAt(index uint64) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.purged[index]
}
