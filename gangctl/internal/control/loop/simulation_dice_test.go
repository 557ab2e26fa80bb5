package loop_test

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// dice is a seeded source of random numbers for one goroutine.
type dice struct {
	random *rand.Rand
	// off makes oneIn always false.
	off bool
}

func newDice(seed, stream uint64) *dice { return &dice{random: rand.New(rand.NewPCG(seed, stream))} }

func oneOf[T any](d *dice, values ...T) T { return values[d.intN(len(values))] }

func (d *dice) intN(n int) int { return d.random.IntN(n) }

func (d *dice) oneIn(n int) bool { return !d.off && d.intN(n) == 0 }

func (d *dice) upTo(most time.Duration) time.Duration { return time.Duration(d.intN(int(most))) }

// faults decides what the commands, the connection and the journal's receivers do. Any goroutine may use it.
type faults struct {
	seed uint64
	// off ends all that goes wrong by chance.
	off atomic.Bool
	// reachReservations lets the calls about the variable of reservations take time, and go wrong.
	reachReservations bool
}

// about returns dice for one thing that happens now. Their rolls depend on the seed, the time and the subject
// alone, and so not on the order in which the runtime lets the goroutines of one moment run.
func (f *faults) about(subject string) *dice {
	hash := fnv.New64a()
	fmt.Fprint(hash, f.seed, " ", time.Now().UnixNano(), " ", subject)
	d := newDice(hash.Sum64(), f.seed)
	d.off = f.off.Load()
	return d
}

// takeOwnMoment lets a few microseconds pass. The fake clock moves only when all goroutines are at rest, so what follows
// has the controller to itself, and doesn't race with whatever else began at the same time.
func (d *dice) takeOwnMoment() { time.Sleep(1 + d.upTo(100*time.Microsecond)) }
