package loop_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/nomad/nomadtest"
)

// faultyConnection is one controller's connection to Nomad. It loses and delays requests and their answers.
type faultyConnection struct {
	faults *faults
	nomad  *nomadtest.Nomad
	// kill ends the controller. From then on only what is already on its way arrives.
	kill context.CancelFunc
	// causesFailovers lets the connection kill the controller and break its event stream.
	causesFailovers bool
	// collectsInMidWrite lets Nomad collect a job between its check of a registration and its write.
	collectsInMidWrite bool
	// slow lets writes take seconds, and signals go unanswered.
	slow bool
	// faultsOffUntil, in Unix nanoseconds, turns the connection's faults off for a moment.
	faultsOffUntil atomic.Int64
	// onFollowing is told when the event stream opens, and when it breaks.
	onFollowing func(bool)
	// onDisruptedWrite is told of each write that is lost or delayed, or whose answer is lost.
	onDisruptedWrite func(*http.Request)
	writes           *atomic.Int64
	beforeRead       func(*http.Request)
	// caughtUp says that the controller has been given every event so far.
	caughtUp atomic.Bool
}

// maxWriteDelay is how late a write may arrive that has seemed to fail.
const maxWriteDelay = 8 * time.Second

var errConnection = errors.New("the connection broke")

// faultyCall is one request on a connection, with its own dice.
type faultyCall struct {
	*faultyConnection
	*dice
}

func (c *faultyCall) oneIn(n int) bool {
	return time.Now().UnixNano() >= c.faultsOffUntil.Load() && !c.faults.off.Load() && c.dice.oneIn(n)
}

// termInPath matches the random part of the path of a journal's page.
var termInPath = regexp.MustCompile(`(caravan/journal/\w+/\d+)-\w+`)

func (c *faultyConnection) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if !c.faults.reachReservations && r.URL.Path == "/v1/var/"+record.ReservationsPath {
		// A seed without reservations runs as if nobody asked for them.
		return c.nomad.RoundTrip(r)
	}
	subject := fmt.Sprint(r.Method, termInPath.ReplaceAllString(r.URL.RequestURI(), "$1"), registeredJob(r))
	call := &faultyCall{c, c.faults.about(subject)}
	call.takeOwnMoment()
	return call.roundTrip(r)
}

// registeredJob returns the ID of the job that a request registers, or "".
func registeredJob(r *http.Request) string {
	if r.Method == http.MethodGet || r.URL.Path != "/v1/jobs" {
		return ""
	}
	var request struct{ Job struct{ ID string } }
	body, _ := r.GetBody()                     // The body is in memory.
	_ = json.NewDecoder(body).Decode(&request) // The model refuses one that isn't JSON.
	return request.Job.ID
}

func (c *faultyCall) roundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if r.Method != http.MethodGet {
		return c.write(r)
	}
	if c.beforeRead != nil {
		c.beforeRead(r)
	}
	if c.causesFailovers && c.oneIn(300) {
		return nil, errConnection
	}
	response, err := c.nomad.RoundTrip(r)
	if err == nil && r.URL.Path == "/v1/event/stream" {
		c.onFollowing(true)
		response.Body = io.NopCloser(&faultyEventStream{faultyCall: c, lines: bufio.NewReader(response.Body)})
	} else if c.oneIn(20) {
		// The answer is stale when it arrives.
		time.Sleep(c.upTo(2 * time.Second))
	}
	return response, err
}

func (c *faultyCall) write(r *http.Request) (*http.Response, error) {
	c.writes.Add(1)
	time.Sleep(c.upTo(20 * time.Millisecond))
	deliver := func() {
		if response, err := c.nomad.RoundTrip(r); err == nil {
			_ = response.Body.Close()
		}
	}
	if strings.HasSuffix(r.URL.Path, "/stop") && c.oneIn(8) {
		// The allocation is so new that only its event is out.
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	}
	if c.slow && strings.HasSuffix(r.URL.Path, "/signal") && c.oneIn(12) {
		c.onDisruptedWrite(r)
		<-r.Context().Done()
		// It has taken as long as two that fail at once, with the pause after each.
		c.onDisruptedWrite(r)
		return nil, r.Context().Err()
	}
	if !c.oneIn(8) {
		// The controller decides on while a write is on its way, and while its answer is.
		c.sometimesDelay()
		defer c.sometimesDelay()
		if c.collectsInMidWrite && r.URL.Path == "/v1/jobs" {
			if err := c.collectInMidWrite(r); err != nil {
				return nil, err
			}
		}
		return c.nomad.RoundTrip(r)
	}
	c.onDisruptedWrite(r)
	switch c.intN(5) {
	case 0, 1:
		// The write is lost.
	case 2, 3:
		// The write arrives, and its answer is lost.
		deliver()
	default:
		// If the leader is killed as well, the write may arrive when another has taken over.
		time.AfterFunc(c.upTo(maxWriteDelay), deliver)
	}
	if c.causesFailovers && c.oneIn(3) {
		c.kill()
	}
	return nil, errConnection
}

func (c *faultyCall) sometimesDelay() {
	if c.slow && c.oneIn(10) {
		time.Sleep(c.upTo(1500 * time.Millisecond))
	}
}

// collectInMidWrite collects the job of a registration if it can, and then lets that through unchecked.
// The controller can undo this only if its next requests arrive, so the faults are off for those.
func (c *faultyConnection) collectInMidWrite(r *http.Request) error {
	body, err := io.ReadAll(r.Body)
	var request api.JobRegisterRequest
	if err := errors.Join(err, json.Unmarshal(body, &request)); err != nil {
		return err
	}
	if request.EnforceIndex && c.nomad.CollectJob(*request.Job.ID, request.JobModifyIndex) {
		c.faultsOffUntil.Store(time.Now().Add(time.Second).UnixNano())
		body = bytes.Replace(body, []byte(`"EnforceIndex":true`), []byte(`"EnforceIndex":false`), 1)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

// faultyEventStream delays events, repeats them, and breaks, which loses some.
type faultyEventStream struct {
	*faultyCall
	lines   *bufio.Reader
	seen    [][]byte
	pending bytes.Buffer
	// inLine says that a part of the first pending line has been read.
	inLine bool
}

func (s *faultyEventStream) Read(p []byte) (int, error) {
	if s.pending.Len() == 0 {
		s.caughtUp.Store(true)
		line, err := s.lines.ReadBytes('\n')
		s.caughtUp.Store(false)
		if err != nil || s.causesFailovers && s.oneIn(150) {
			s.onFollowing(false)
			return 0, errors.Join(err, errConnection)
		}
		if s.oneIn(60) {
			time.Sleep(s.upTo(2 * time.Second))
		}
		s.seen = append(s.seen, line)
		if s.oneIn(40) {
			line = bytes.Join(s.seen[max(0, len(s.seen)-5):], nil)
			line = append(bytes.Clone(s.seen[len(s.seen)-1]), line...)
		}
		s.pending.Write(line)
	}
	if !s.inLine {
		s.takeOwnMoment()
	}
	count, err := s.pending.Read(p[:min(len(p), bytes.IndexByte(s.pending.Bytes(), '\n')+1)])
	s.inLine = p[count-1] != '\n'
	return count, err
}
