package loop_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad/nomadtest"
)

// dice is a seeded source of faults that all goroutines share.
type dice struct {
	mutex  sync.Mutex
	random *rand.Rand
	// calm turns the faults off.
	calm atomic.Bool
}

func newDice(seed, stream uint64) *dice { return &dice{random: rand.New(rand.NewPCG(seed, stream))} }

func oneOf[T any](d *dice, values ...T) T { return values[d.intN(len(values))] }

func (d *dice) intN(n int) int {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.random.IntN(n)
}

func (d *dice) oneIn(n int) bool { return !d.calm.Load() && d.intN(n) == 0 }

func (d *dice) upTo(most time.Duration) time.Duration { return time.Duration(d.intN(int(most))) }

// wire is one controller's bad connection to Nomad.
type wire struct {
	*dice
	nomad *nomadtest.Nomad
	// kill ends the controller. From then on only what is already on its way arrives.
	kill context.CancelFunc
	// deadly lets the wire kill the controller and break its event stream.
	deadly bool
	// overtaking lets Nomad collect a job between its check of a registration and its write.
	overtaking bool
	// slow lets writes take seconds, and signals go unanswered.
	slow bool
	// steadyUntil, in Unix nanoseconds, turns the wire's faults off for a moment.
	steadyUntil atomic.Int64
	// following is told when the event stream opens, and when it breaks.
	following func(bool)
	// spoiled is told of each write that goes astray.
	spoiled    func(*http.Request)
	writes     *atomic.Int64
	beforeRead func(*http.Request)
	// caughtUp says that the controller has been given every event so far.
	caughtUp atomic.Bool
}

var errWire = errors.New("the connection broke")

func (w *wire) oneIn(n int) bool {
	return time.Now().UnixNano() >= w.steadyUntil.Load() && w.dice.oneIn(n)
}

func (w *wire) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if r.Method != http.MethodGet {
		return w.write(r)
	}
	if w.beforeRead != nil {
		w.beforeRead(r)
	}
	if w.deadly && w.oneIn(300) {
		return nil, errWire
	}
	response, err := w.nomad.RoundTrip(r)
	if err == nil && r.URL.Path == "/v1/event/stream" {
		w.following(true)
		response.Body = io.NopCloser(&badStream{wire: w, lines: bufio.NewReader(response.Body)})
	} else if w.oneIn(20) {
		// The answer is stale when it arrives.
		time.Sleep(w.upTo(2 * time.Second))
	}
	return response, err
}

func (w *wire) write(r *http.Request) (*http.Response, error) {
	w.writes.Add(1)
	time.Sleep(w.upTo(20 * time.Millisecond))
	deliver := func() {
		if response, err := w.nomad.RoundTrip(r); err == nil {
			_ = response.Body.Close()
		}
	}
	if strings.HasSuffix(r.URL.Path, "/stop") && w.oneIn(8) {
		// The allocation is so new that only its event is out.
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	}
	if w.slow && strings.HasSuffix(r.URL.Path, "/signal") && w.oneIn(12) {
		w.spoiled(r)
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	if !w.oneIn(8) {
		// The controller decides on while a write is on its way, and while its answer is.
		w.sometimesDawdle()
		defer w.sometimesDawdle()
		if w.overtaking && r.URL.Path == "/v1/jobs" {
			if err := w.collectInMidWrite(r); err != nil {
				return nil, err
			}
		}
		return w.nomad.RoundTrip(r)
	}
	w.spoiled(r)
	switch w.intN(5) {
	case 0, 1:
		// The write is lost.
	case 2, 3:
		deliver()
	default:
		// If the leader is killed as well, the write may arrive when another has taken over.
		time.AfterFunc(w.upTo(8*time.Second), deliver)
	}
	if w.deadly && w.oneIn(3) {
		w.kill()
	}
	return nil, errWire
}

func (w *wire) sometimesDawdle() {
	if w.slow && w.oneIn(10) {
		time.Sleep(w.upTo(1500 * time.Millisecond))
	}
}

// collectInMidWrite collects the job of a registration if it can, and then lets that through unchecked.
// The controller can undo this only if its next requests arrive, so the wire is steady for those.
func (w *wire) collectInMidWrite(r *http.Request) error {
	body, err := io.ReadAll(r.Body)
	var request api.JobRegisterRequest
	if err := errors.Join(err, json.Unmarshal(body, &request)); err != nil {
		return err
	}
	if request.EnforceIndex && w.nomad.CollectJob(*request.Job.ID, request.JobModifyIndex) {
		w.steadyUntil.Store(time.Now().Add(time.Second).UnixNano())
		body = bytes.Replace(body, []byte(`"EnforceIndex":true`), []byte(`"EnforceIndex":false`), 1)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

// badStream delays events, repeats them, and breaks, which loses some.
type badStream struct {
	*wire
	lines   *bufio.Reader
	seen    [][]byte
	pending bytes.Buffer
}

func (s *badStream) Read(p []byte) (int, error) {
	if s.pending.Len() == 0 {
		s.caughtUp.Store(true)
		line, err := s.lines.ReadBytes('\n')
		s.caughtUp.Store(false)
		if err != nil || s.deadly && s.oneIn(150) {
			s.following(false)
			return 0, errors.Join(err, errWire)
		}
		if s.oneIn(60) {
			time.Sleep(s.upTo(2 * time.Second))
		}
		if s.seen = append(s.seen, line); s.oneIn(40) {
			line = bytes.Join(s.seen[max(0, len(s.seen)-5):], nil)
			line = append(bytes.Clone(s.seen[len(s.seen)-1]), line...)
		}
		s.pending.Write(line)
	}
	return s.pending.Read(p)
}
