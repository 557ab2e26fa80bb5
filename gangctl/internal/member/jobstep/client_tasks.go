package jobstep

import (
	"context"
	"fmt"
	"io"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"caravan/gangctl/internal/member/protocol"
)

// Event is something that has happened to a running step. One of the fields after Part is set.
type Event struct {
	// Part is an index into the Placement's.
	Part  int
	Exits []Exit
	// Lost says that the part's other tasks will never be heard of.
	Lost  error
	Order *Order
	PMI   *PMIData
}

// PMIData is what a task has written to its PMI_FD.
type PMIData struct {
	Task int
	Data []byte
}

// remotePart is the client's end of a part.
type remotePart struct {
	connection
	tasks []Task
	// window has an element for each piece of input that the tasks have yet to take.
	window chan struct{}
	ended  chan struct{}
}

// Launch starts the tasks, with one Launch for each part of the Placement. Their output is written in pieces that must
// not be mixed, from several goroutines.
func (c *Client) Launch(ctx context.Context, launches []Launch, stdout, stderr io.Writer) (<-chan Event, error) {
	c.events, c.freed = make(chan Event, 16), make(chan struct{})
	go c.followLeader()
	// No task starts unless all members answer.
	dialling, ctx := errgroup.WithContext(ctx)
	for i, launch := range launches {
		member := &remotePart{tasks: launch.Tasks, window: make(chan struct{}, inputWindow), ended: make(chan struct{})}
		c.members = append(c.members, member)
		dialling.Go(func() (err error) {
			if member.connection, err = c.dial(ctx, c.Placement.Parts[i].Node); err != nil {
				return fmt.Errorf("reach %s: %w", launch.Host, err)
			}
			return nil
		})
	}
	if err := dialling.Wait(); err != nil {
		return nil, err
	}
	for i, member := range c.members {
		if err := member.send(kindLaunch, launches[i]); err != nil {
			return nil, fmt.Errorf("start tasks on %s: %w", launches[i].Host, err)
		}
		go func() {
			defer close(member.ended)
			if err := c.follow(i, stdout, stderr); err != nil {
				c.events <- Event{Part: i, Lost: err}
			}
		}()
	}
	return c.events, nil
}

func (c *Client) followLeader() {
	defer close(c.freed)
	for {
		frame, err := c.leader.receive()
		if err == nil && frame.Kind == kindFree {
			return
		}
		order := &Order{}
		if err != nil || decode(frame, order) != nil {
			// The job is over.
			c.events <- Event{Order: &Order{syscall.SIGKILL}}
			return
		}
		c.events <- Event{Order: order}
	}
}

// follow returns when all tasks of a part have ended.
func (c *Client) follow(part int, stdout, stderr io.Writer) error {
	member := c.members[part]
	for running := len(member.tasks); running > 0; {
		frame, err := member.receive()
		switch {
		case err != nil:
		case frame.Kind == protocol.KindStdout:
			_, err = stdout.Write(frame.Payload)
		case frame.Kind == protocol.KindStderr:
			_, err = stderr.Write(frame.Payload)
		case frame.Kind == kindInput:
			<-member.window
		case frame.Kind == kindPMI:
			task, data := splitPMI(frame.Payload)
			c.events <- Event{Part: part, PMI: &PMIData{task, data}}
		case frame.Kind == kindExits:
			event := Event{Part: part}
			if err = decode(frame, &event.Exits); err == nil {
				running -= len(event.Exits)
				c.events <- event
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// The methods below leave it to follow to notice a member that is lost.

// Signal sends a signal to all tasks, and to what they have started.
func (c *Client) Signal(signal syscall.Signal) {
	for _, member := range c.members {
		_ = member.send(kindSignal, Order{signal})
	}
}

// Resize tells the terminal of a task its new size.
func (c *Client) Resize(size Window) {
	for _, member := range c.members {
		_ = member.send(kindResize, size)
	}
}

// AnswerPMI writes to the PMI_FD of a task in a part.
func (c *Client) AnswerPMI(part, task int, data []byte) { _ = c.members[part].sendPMI(task, data) }

// Feed copies standard input to the tasks that take it from srun, at the pace of the slowest. It returns at its end.
func (c *Client) Feed(stdin io.Reader) {
	takers := slices.DeleteFunc(slices.Clone(c.members), func(member *remotePart) bool {
		return !slices.ContainsFunc(member.tasks, func(t Task) bool { return t.Stdin.Relayed || t.Terminal != nil })
	})
	send := func(data []byte) {
		takers = slices.DeleteFunc(takers, func(member *remotePart) bool {
			select {
			case member.window <- struct{}{}:
				return member.Send(kindInput, data) != nil
			case <-member.ended:
				return true
			}
		})
	}
	for buffer := make([]byte, 32<<10); len(takers) > 0; {
		n, err := stdin.Read(buffer)
		if n > 0 {
			send(buffer[:n])
		}
		if err != nil {
			send(nil)
			return
		}
	}
}
