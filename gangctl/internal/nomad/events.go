package nomad

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/backoff"
)

const (
	topicJob   = "Job"
	topicAlloc = "Allocation"
	topicEval  = "Evaluation"
	topicNode  = "Node"
	// Nomad sends a heartbeat every 30 s.
	silence = 70 * time.Second
)

// Events are the changes of one Raft index.
type Events struct {
	// Gap says that earlier events may have been missed, so that the mirror must be listed.
	Gap     bool
	index   uint64
	changes []change
}

type change struct {
	topic string
	apply func(*Mirror)
	// final marks the end of a job or an allocation. Nomad may collect those before a list, so the
	// event is news even if it is older than that.
	final bool
}

// Apply makes the changes that the mirror doesn't have yet.
func (m *Mirror) Apply(events Events) {
	for _, c := range events.changes {
		if c.final || events.index > m.listed[c.topic] {
			c.apply(m)
		}
	}
	m.Index = max(m.Index, events.index)
}

// Follow sends the events of every namespace, starting with a gap, until the context ends or
// the stream breaks. It returns nil when it must be called again because the namespaces have
// changed: a stream covers only those that existed when it began.
func (c *Client) Follow(ctx context.Context, out chan<- Events) error {
	errNewNamespace := errors.New("the namespaces have changed")
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	index, err := c.get(ctx, "", "/v1/namespaces", new(json.RawMessage))
	if err != nil {
		return fmt.Errorf("list namespaces: %w", err)
	}
	go func() {
		err := c.awaitNamespaces(ctx, index)
		if err == nil {
			err = errNewNamespace
		}
		cancel(err)
	}()
	watchdog := time.AfterFunc(silence, func() { cancel(fmt.Errorf("nothing came for %s", silence)) })
	defer watchdog.Stop()
	err = c.stream(ctx, out, watchdog)
	if cause := context.Cause(ctx); errors.Is(cause, errNewNamespace) {
		return nil
	} else if cause != nil {
		err = cause
	}
	return fmt.Errorf("follow Nomad's events: %w", err)
}

func (c *Client) awaitNamespaces(ctx context.Context, index uint64) error {
	for {
		_, meta, err := c.api.Namespaces().List((&api.QueryOptions{WaitIndex: index}).WithContext(ctx))
		if err != nil || meta.LastIndex != index {
			return err
		}
		// A proxy may answer a blocking query at once.
		backoff.Sleep(ctx, time.Second/4)
	}
}

func (c *Client) stream(ctx context.Context, out chan<- Events, watchdog *time.Timer) error {
	endpoint := "/v1/event/stream?topic=" + strings.Join([]string{topicJob, topicAlloc, topicEval, topicNode}, "&topic=")
	body, err := c.api.Raw().Response(endpoint, (&api.QueryOptions{Namespace: everywhere}).WithContext(ctx))
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewReaderSize(body, 1<<16)
	// The first line shows that the subscription stands, so a list made now misses nothing.
	for first := true; ; first = false {
		watchdog.Reset(silence)
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return err
		}
		watchdog.Stop()
		events, err := c.readEvents(ctx, line)
		if err != nil {
			return err
		}
		if events.Gap = first; !first && events.index == 0 {
			continue
		}
		select {
		case out <- events:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type wireEvent struct {
	Topic, Type, Key string
	Payload          struct {
		Job        json.RawMessage
		Allocation *wireAlloc
		Evaluation *wireEval
		Node       *wireNode
	}
}

func (e *wireEvent) final() bool {
	if alloc := e.Payload.Allocation; alloc != nil {
		return !(&Alloc{Status: alloc.ClientStatus}).Live()
	}
	return e.Type == jobDeregistered || e.Type == jobCollected
}

func (c *Client) readEvents(ctx context.Context, line []byte) (Events, error) {
	var wire struct {
		Index  uint64
		Events []wireEvent
	}
	if err := json.Unmarshal(line, &wire); err != nil {
		return Events{}, fmt.Errorf("%w, in %.100q", err, line)
	}
	events := Events{index: wire.Index}
	for _, event := range wire.Events {
		apply, err := c.readEvent(ctx, event, wire.Index)
		if err != nil {
			return Events{}, err
		}
		if apply != nil {
			events.changes = append(events.changes, change{event.Topic, apply, event.final()})
		}
	}
	return events, nil
}

func (c *Client) readEvent(ctx context.Context, event wireEvent, index uint64) (func(*Mirror), error) {
	switch payload := event.Payload; {
	case payload.Allocation != nil:
		alloc := payload.Allocation.alloc()
		return func(m *Mirror) { m.setAlloc(alloc) }, nil
	case payload.Evaluation != nil:
		return func(m *Mirror) { c.setEval(m, *payload.Evaluation) }, nil
	case payload.Node != nil && event.Type == "NodeDeregistration":
		return func(m *Mirror) { m.setNode(event.Key, nil) }, nil
	case payload.Node != nil:
		node := payload.Node.node()
		return func(m *Mirror) { m.setNode(node.ID, node) }, nil
	case payload.Job != nil:
		return c.readJobEvent(ctx, event, index)
	}
	return nil, nil
}

// setEval leaves out the evaluation that came with a stray, which would pass for a resubmission.
func (c *Client) setEval(m *Mirror, eval wireEval) {
	if !c.strays.madeAt(eval.CreateIndex) {
		m.setEval(eval)
	}
}

// readJobEvent asks Nomad where the event doesn't tell all: a purge looks like a stop, and a
// payload is still packed.
func (c *Client) readJobEvent(ctx context.Context, event wireEvent, index uint64) (func(*Mirror), error) {
	job, err := c.jobs.Read(event.Payload.Job)
	if err != nil {
		return nil, err
	}
	removal := Removal{Job: job, Collected: event.Type == jobCollected, stray: c.strays.has(job)}
	if event.final() || job.Spec != nil && len(job.Spec.Source.Payload) > 0 {
		if job, err = c.jobAt(ctx, job.Key, index); err != nil {
			return nil, err
		}
	}
	if job != nil && c.strays.has(job) {
		job = nil
	}
	switch {
	case job != nil && job.CreateIndex == removal.Job.CreateIndex:
		return func(m *Mirror) { m.SetJob(job.Key, job) }, nil
	case event.final():
		return c.readRemoval(ctx, removal, job, index)
	}
	// The job has gone since, and a later event says how.
	return nil, nil
}
