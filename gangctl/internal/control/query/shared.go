package query

import (
	"context"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"caravan/gangctl/internal/control/state"
)

// answerLifetime is how old a shared answer may be. Some reasons count seconds down.
const answerLifetime = time.Second

// Shared computes the answers that read the whole cluster's state. Callers who ask the same at about the same
// time get one answer, and all answers together use at most half of the processors. So however many
// clients poll, the control loop has the other half.
type Shared struct {
	processors *semaphore.Weighted
	mutex      sync.Mutex
	questions  map[string]*question
}

// question has the last answer for one key. Its lock is held while that is read or replaced.
type question struct {
	lock *semaphore.Weighted
	// callers counts those who have asked within the lifetime of an answer. It is guarded by Shared.mutex.
	callers int

	answer any
	// stateTime is the Now of the state that the answer was computed from, and answeredAt is when it was ready.
	stateTime, answeredAt time.Time
}

// NewShared returns a Shared that has no answers yet.
func NewShared() *Shared {
	return &Shared{processors: semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2))), questions: map[string]*question{}}
}

// Source returns the latest state.
type Source func(context.Context) (*state.State, error)

// Ask returns what compute makes of a state that is no older than oldest. key must be the same only for
// the same compute, and the caller must not change the answer.
func Ask[T any](ctx context.Context, s *Shared, key string, oldest *state.State, latest Source, compute func(*state.State) T) (T, error) {
	var none T
	asked, q := time.Now(), s.enter(key)
	defer s.leave(key, q)
	if err := q.lock.Acquire(ctx, 1); err != nil {
		return none, err
	}
	defer q.lock.Release(1)
	if q.answer != nil && !q.stateTime.Before(oldest.Now) && asked.Sub(q.answeredAt) < answerLifetime {
		return q.answer.(T), nil
	}
	err := s.Limit(ctx, func() error {
		// The latest state also serves those who have come meanwhile.
		current, err := latest(ctx)
		if err == nil {
			q.answer, q.stateTime = compute(current), current.Now
			q.answeredAt = time.Now()
		}
		return err
	})
	if err != nil {
		return none, err
	}
	return q.answer.(T), nil
}

// Limit runs work whose answer can't be shared, within the same limit on processors.
func (s *Shared) Limit(ctx context.Context, work func() error) error {
	if err := s.processors.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.processors.Release(1)
	return work()
}

func (s *Shared) enter(key string) *question {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.questions[key] == nil {
		s.questions[key] = &question{lock: semaphore.NewWeighted(1)}
	}
	s.questions[key].callers++
	return s.questions[key]
}

// leave forgets a question once nobody has asked it for as long as its answer lasts.
func (s *Shared) leave(key string, q *question) {
	time.AfterFunc(answerLifetime, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		q.callers--
		if q.callers == 0 {
			delete(s.questions, key)
		}
	})
}
