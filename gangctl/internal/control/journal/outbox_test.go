package journal

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/nomad/nomadtest"
)

var errBroken = errors.New("it is broken")

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

func variablesOver(t http.RoundTripper) *nomad.Client { return nomad.New(nomadtest.Client(t)) }

type numbered struct {
	Number  int
	Padding string
}

// noise returns text that compresses to about two thirds of its size.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

// inbox is a receiver that keeps the numbers of its entries.
type inbox struct {
	down atomic.Bool
	// takes, if set, says how many of a batch are taken.
	takes func(offered int) int

	mutex   sync.Mutex
	numbers []int
}

func (*inbox) enabled() bool { return true }

func (in *inbox) receive(_ context.Context, entries [][]byte) (taken int, err error) {
	if in.down.Load() {
		return 0, errBroken
	}
	if taken = len(entries); in.takes != nil {
		taken = in.takes(taken)
	}
	in.mutex.Lock()
	defer in.mutex.Unlock()
	for _, line := range entries[:taken] {
		var entry numbered
		if err := json.Unmarshal(line, &entry); err != nil {
			return 0, err
		}
		in.numbers = append(in.numbers, entry.Number)
	}
	if taken < len(entries) {
		err = errBroken
	}
	return taken, err
}

func (in *inbox) received() []int {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	return slices.Clone(in.numbers)
}

// lead runs an outbox until the context ends, or stop is called.
func lead(ctx context.Context, variables Variables, to receiver, limits Limits) (o *outbox, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	o = newOutbox("test", to, Options{Variables: variables, Namespace: api.DefaultNamespace, Limits: limits, Log: hclog.NewNullLogger()})
	var running sync.WaitGroup
	running.Go(func() { o.keepSending(ctx) })
	running.Go(func() { o.keepStoring(ctx) })
	return o, func() { cancel(); running.Wait() }
}

func storedPaths(t *testing.T, variables Variables) []string {
	paths, err := variables.VariablePaths(t.Context(), api.DefaultNamespace, pathPrefix)
	require.NoError(t, err)
	return paths
}

func problemsOf(o *outbox) string {
	_, problems := o.health()
	return strings.Join(problems, "; ")
}

func upTo(count int) (numbers []int) {
	for number := range count {
		numbers = append(numbers, number)
	}
	return numbers
}

// Leaders are killed before, after or during any write, and a write may arrive once the next one leads. As the
// loop does, each leader begins again with the first entry that wasn't known to be safe.
func TestNoSafeEntryIsLostWheneverALeaderDies(t *testing.T) {
	const entries = 40
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				var mutex sync.Mutex
				random := mathrand.New(mathrand.NewPCG(seed, 0))
				roll := func(sides int) int { mutex.Lock(); defer mutex.Unlock(); return random.IntN(sides) }
				model, in := nomadtest.New(seed, 1, 1), &inbox{takes: func(offered int) int { return min(offered, roll(2*offered+1)) }}
				for next := 0; next < entries; {
					alive, kill := context.WithCancel(t.Context())
					o, stop := lead(alive, variablesOver(deadlyConnection(model, roll, kill)), in, DefaultLimits)
					for added := next; added < entries && alive.Err() == nil; added++ {
						if roll(6) == 0 {
							in.down.Store(roll(3) > 0)
						}
						size := []int{10, 20 << 10, 2 * partBytes}[max(0, roll(16)-13)]
						number := o.add(numbered{added, noise(size)})
						if (roll(2) == 0 || added == entries-1) && o.await(alive, number) {
							next = added + 1
						}
						time.Sleep(time.Duration(roll(300)) * time.Millisecond)
					}
					kill()
					stop()
				}
				in.down.Store(false)
				in.takes = nil
				o, stop := lead(t.Context(), variablesOver(model), in, DefaultLimits)
				defer stop()
				time.Sleep(3 * listInterval)

				var firsts []int
				for _, number := range in.received() {
					if !slices.Contains(firsts, number) {
						firsts = append(firsts, number)
					}
				}
				assert.Equal(t, upTo(entries), firsts)
				assert.Empty(t, storedPaths(t, variablesOver(model)))
				assert.Empty(t, problemsOf(o))
			})
		})
	}
}

// deadlyConnection loses some writes or their answers, or delivers them late, and may kill the leader then.
func deadlyConnection(model *nomadtest.Nomad, roll func(int) int, kill func()) transport {
	return func(r *http.Request) (*http.Response, error) {
		time.Sleep(time.Duration(roll(20)) * time.Millisecond)
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		if r.Method == http.MethodGet || roll(4) > 0 {
			return model.RoundTrip(r)
		}
		deliver := func() {
			if response, err := model.RoundTrip(r); err == nil {
				_ = response.Body.Close()
			}
		}
		switch roll(3) {
		case 0:
			deliver()
		case 1:
			time.AfterFunc(time.Duration(roll(5000))*time.Millisecond, deliver)
		}
		if roll(2) == 0 {
			kill()
		}
		return nil, errBroken
	}
}

func TestAPromptReceiverCostsNomadNoWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model, in := nomadtest.New(1, 1, 1), &inbox{}
		o, stop := lead(t.Context(), variablesOver(transport(func(r *http.Request) (*http.Response, error) {
			assert.Equal(t, http.MethodGet, r.Method)
			return model.RoundTrip(r)
		})), in, DefaultLimits)
		defer stop()
		for number := range 10 {
			require.True(t, o.await(t.Context(), o.add(numbered{Number: number})))
			// Without a pause the last entry is due to be sent at the very moment when the first one's awaitedDelay ends.
			time.Sleep(2 * awaitedDelay)
		}
		time.Sleep(2 * listInterval)
		assert.Equal(t, upTo(10), in.received())
	})
}

type hangingReceiver struct{}

func (hangingReceiver) enabled() bool { return true }

func (hangingReceiver) receive(ctx context.Context, _ [][]byte) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

func TestNobodyWaitsForAReceiverThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, stop := lead(t.Context(), variablesOver(nomadtest.New(1, 1, 1)), hangingReceiver{}, DefaultLimits)
		defer stop()
		for number := range 10 {
			began := time.Now()
			require.True(t, o.await(t.Context(), o.add(numbered{Number: number})))
			require.Equal(t, awaitedDelay, time.Since(began))
		}
	})
}

func TestOnlyTheFirstJobWaitsForVariablesThatCannotBeWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := &inbox{}
		in.down.Store(true)
		o, stop := lead(t.Context(), variablesOver(transport(func(*http.Request) (*http.Response, error) { return nil, errBroken })), in, DefaultLimits)
		defer stop()
		began := time.Now()
		for number := range 10 {
			require.False(t, o.await(t.Context(), o.add(numbered{Number: number})))
		}
		assert.Equal(t, patience, time.Since(began))
		assert.Contains(t, problemsOf(o), "test: the backlog can't be kept in Nomad")

		in.down.Store(false)
		time.Sleep(2 * maxRetry)
		assert.Equal(t, upTo(10), in.received(), "the receiver is served all the same")
	})
}

func TestAFullBacklogDropsTheNewestEntriesAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		variables, in := variablesOver(nomadtest.New(1, 1, 1)), &inbox{}
		in.down.Store(true)
		o, stop := lead(t.Context(), variables, in, Limits{StoredBytes: 10 << 10, MemoryBytes: 10 << 10})
		defer stop()
		began := time.Now()
		for number := range 100 {
			o.await(t.Context(), o.add(numbered{number, noise(1000)}))
		}
		assert.Less(t, time.Since(began), time.Second)
		health, _ := o.health()
		assert.Equal(t, []any{100, 1.0, true}, []any{health.Backlog + health.Dropped, health.Fill, health.Failing})
		assert.Regexp(t, `\d+ entries were dropped.*entries wait: it is broken.*the backlog in Nomad is full`, problemsOf(o))

		in.down.Store(false)
		time.Sleep(2 * maxRetry)
		assert.Equal(t, upTo(health.Backlog), in.received())
		assert.Empty(t, storedPaths(t, variables))
		assert.Equal(t, fmt.Sprintf("test: %d entries were dropped since this controller came to lead", health.Dropped), problemsOf(o))
	})
}

func TestPagesThatCannotBeReadAreLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		variables, in := variablesOver(nomadtest.New(1, 1, 1)), &inbox{}
		store := newPageStore(variables, api.DefaultNamespace, "test")
		var unreadable []string
		for _, text := range []string{`{"version": 2}`, `{"version": 1, "parts": 1, "count": 1, "data": "AAAA"}`, `{}`, `no JSON`} {
			path := store.newPath()
			_, err := variables.WriteVariable(t.Context(), store.variable(path), text, 0)
			require.NoError(t, err)
			unreadable = append(unreadable, path)
		}
		require.NoError(t, store.write(t.Context(), &page{path: store.newPath(), data: compress([][]byte{encode(numbered{})}), count: 1}, 0))

		o, stop := lead(t.Context(), variables, in, DefaultLimits)
		defer stop()
		o.add(numbered{Number: 1})
		time.Sleep(2 * listInterval)
		assert.Equal(t, upTo(2), in.received())
		assert.Equal(t, unreadable, storedPaths(t, variables))
		assert.Contains(t, problemsOf(o), "4 variables below caravan/journal/test/ can't be read")
	})
}

func TestClosingStoresWhatIsOnlyInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		variables, in := variablesOver(nomadtest.New(1, 1, 1)), &inbox{}
		o, stop := lead(t.Context(), variables, hangingReceiver{}, DefaultLimits)
		synctest.Wait()
		stop()
		o.add(numbered{})
		require.Empty(t, storedPaths(t, variables))
		require.NoError(t, o.close(t.Context()))

		_, stop = lead(t.Context(), variables, in, DefaultLimits)
		defer stop()
		time.Sleep(time.Second)
		assert.Equal(t, upTo(1), in.received())
	})
}

// removable is an inbox that can be taken out of the config.
type removable struct {
	inbox
	removed atomic.Bool
}

func (r *removable) enabled() bool { return !r.removed.Load() }

func TestEntriesThatWaitForARemovedReceiverAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := Options{Variables: variablesOver(nomadtest.New(1, 1, 1)), Namespace: api.DefaultNamespace, Limits: DefaultLimits, Log: hclog.NewNullLogger()}
		to := &removable{}
		to.down.Store(true)
		for _, leader := range []string{"first", "next"} {
			o := newOutbox("webhook", to, options)
			ctx, cancel := context.WithCancel(t.Context())
			go o.keepStoring(ctx)
			o.add(numbered{Number: 1})
			time.Sleep(time.Minute)
			to.removed.Store(true)
			state, _ := o.health()
			assert.Equal(t, 1, state.Backlog, leader)
			assert.Contains(t, problemsOf(o), "the config no longer has", leader)
			cancel()
		}
	})
}
