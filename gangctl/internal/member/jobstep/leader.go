package jobstep

import (
	"errors"
	"slices"
	"sync"

	"caravan/gangctl/internal/member/jobstep/layout"
	"caravan/gangctl/internal/member/protocol"
)

var errEnding = errors.New("Job/step already completing or completed") //nolint:staticcheck // These are Slurm's words.

// leader books the steps of a job. They start in the order of asking, except that one which fits passes those that don't.
type leader struct {
	allocation Allocation
	entry      Entry

	mu       sync.Mutex
	ledger   *layout.Ledger
	waiting  []*booked
	running  map[int]*booked
	nextStep int
	closed   bool
}

// booked is a step that waits or runs.
type booked struct {
	request layout.Request
	// decided is closed once grant is set, or else will never be.
	decided chan struct{}
	grant   *grant
	orders  chan Order
}

// serve holds a booking until the client frees it or leaves.
func (l *leader) serve(client link, frame protocol.Frame) error {
	b := &booked{decided: make(chan struct{}), orders: make(chan Order, 64)}
	if err := decode(frame, &b.request); err != nil {
		return err
	}
	if err := layout.Check(l.allocation.Nodes, b.request); err != nil {
		return err
	}
	left := make(chan struct{})
	go func() {
		defer close(left)
		_, _ = client.receive() // It is kindFree, or the end of the connection.
	}()
	err := b.attend(client, l.add(b), left)
	l.remove(b)
	if err != nil {
		return err
	}
	return client.Send(kindFree, nil)
}

func (b *booked) attend(client link, waits bool, left <-chan struct{}) (err error) {
	if waits {
		err = client.Send(kindWaiting, nil)
	}
	select {
	case <-left:
		return err
	case <-b.decided:
	}
	if b.grant == nil {
		return errEnding
	}
	for err = client.send(kindBook, b.grant); err == nil; {
		select {
		case <-left:
			return nil
		case order := <-b.orders:
			err = client.send(kindOrder, order)
		}
	}
	return err
}

func (l *leader) add(b *booked) (waits bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		close(b.decided)
	case !l.start(b):
		l.waiting = append(l.waiting, b)
		return true
	}
	return false
}

func (l *leader) start(b *booked) bool {
	placement, found := l.ledger.Book(b.request)
	if found {
		b.grant = &grant{Step: l.nextStep, Placement: placement}
		l.running[l.nextStep] = b
		l.nextStep++
		close(b.decided)
	}
	return found
}

func (l *leader) remove(b *booked) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b.grant == nil {
		l.waiting = slices.DeleteFunc(l.waiting, func(other *booked) bool { return other == b })
		return
	}
	delete(l.running, b.grant.Step)
	l.ledger.Free(b.grant.Placement)
	still := l.waiting[:0]
	for _, next := range l.waiting {
		if !l.start(next) {
			still = append(still, next)
		}
	}
	l.waiting = still
}

// close refuses the steps that wait, and all further ones.
func (l *leader) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.waiting {
		close(b.decided)
	}
	l.waiting, l.closed = nil, true
}

// steps returns the running step with a number, or AllSteps.
func (l *leader) steps(number int) (found []*booked) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for step, b := range l.running {
		if number == AllSteps || number == step {
			found = append(found, b)
		}
	}
	return found
}
