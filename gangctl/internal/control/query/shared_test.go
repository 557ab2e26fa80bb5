package query

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/state"
)

// newStateEachTime publishes a new state whenever it is asked for one, as a busy controller would.
func newStateEachTime(context.Context) (*state.State, error) {
	return &state.State{Now: time.Now()}, nil
}

func TestACrowdSharesItsAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := NewShared()
		var computed atomic.Int64
		var crowd sync.WaitGroup
		for range 50 {
			oldest := &state.State{Now: time.Now()}
			crowd.Go(func() {
				from, err := Ask(t.Context(), shared, "jobs", oldest, newStateEachTime, func(s *state.State) time.Time {
					computed.Add(1)
					time.Sleep(time.Second)
					return s.Now
				})
				assert.NoError(t, err)
				assert.False(t, from.Before(oldest.Now), "the answer is older than the question")
			})
			time.Sleep(10 * time.Millisecond)
		}
		crowd.Wait()
		assert.EqualValues(t, 2, computed.Load())

		time.Sleep(2 * answerLifetime)
		shared.mutex.Lock()
		defer shared.mutex.Unlock()
		assert.Empty(t, shared.questions, "answers that nobody asks for are kept")
	})
}

func TestAnAnswerIsNeitherKeptLongNorGivenToAnotherQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, idle, computed := NewShared(), &state.State{Now: time.Now()}, 0
		ask := func(key string) int {
			answer, err := Ask(t.Context(), shared, key, idle, newStateEachTime, func(*state.State) int { computed++; return computed })
			require.NoError(t, err)
			return answer
		}
		assert.Equal(t, []int{1, 1, 2}, []int{ask("lab"), ask("lab"), ask("sales")})
		time.Sleep(answerLifetime * 2 / 3)
		assert.Equal(t, 1, ask("lab"))
		time.Sleep(answerLifetime * 2 / 3)
		assert.Equal(t, 3, ask("lab"))
	})
}
