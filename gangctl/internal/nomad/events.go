package nomad

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/jobspec"
)

const (
	topicJob   = "Job"
	topicAlloc = "Allocation"
	topicEval  = "Evaluation"
	topicNode  = "Node"
	// Nomad sends a heartbeat every 30 s.
	maxSilence = 70 * time.Second
)

// Events are the changes of one Raft index.
type Events struct {
	// Gap says that earlier events may have been missed, so that the mirror must be listed.
	Gap     bool
	index   uint64
	changes []change
}

// change is what one event does to the mirror. It has either apply or lookup.
type change struct {
	topic string
	// job or node is what the event is about.
	job    jobspec.Key
	node   string
	apply  func(*Mirror)
	lookup func(context.Context) (func(*Mirror), error)
	// terminal marks the end of a job or an allocation. Nomad may collect those before a list, so the
	// event is applied even if it is older than the last list.
	terminal bool
}

// Apply makes the changes that the mirror doesn't have yet. The caller must run each of the lookups that
// it returns until that succeeds, and give the answer to ApplyAnswer.
func (m *Mirror) Apply(events Events) (lookups []Lookup) {
	for _, c := range events.changes {
		if !c.terminal && events.index <= m.listedIndexes[c.topic] {
			continue
		}
		m.listing.noteEvent(c.job, c.node)
		if c.lookup == nil {
			c.apply(m)
			continue
		}
		e := m.edit(c.job)
		e.lookups = append(slices.Clip(e.lookups), events.index)
		lookups = append(lookups, Lookup{Job: c.job, index: events.index, read: c.lookup})
	}
	m.Index = max(m.Index, events.index)
	return lookups
}

// Lookup is a read for an event that is incomplete or ambiguous. It is left to the caller, so that the events
// about other jobs don't wait for it.
type Lookup struct {
	Job   jobspec.Key
	index uint64
	read  func(context.Context) (func(*Mirror), error)
}

// Answer is what a Lookup has found.
type Answer struct {
	lookup Lookup
	apply  func(*Mirror)
}

// Run asks Nomad. It may be called from any goroutine.
func (l Lookup) Run(ctx context.Context) (Answer, error) {
	apply, err := l.read(ctx)
	return Answer{l, apply}, err
}

// ApplyAnswer makes the change of the event that a lookup was for.
func (m *Mirror) ApplyAnswer(answer Answer) {
	m.listing.noteEvent(answer.lookup.Job, "")
	e := m.edit(answer.lookup.Job)
	i := slices.Index(e.lookups, answer.lookup.index)
	e.lookups = slices.Concat(e.lookups[:i], e.lookups[i+1:])
	answer.apply(m)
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
	watchdog := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("nothing came for %s", maxSilence)) })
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
	body, err := c.api.Raw().Response(endpoint, (&api.QueryOptions{Namespace: allNamespaces}).WithContext(ctx))
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewReaderSize(body, 1<<16)
	// The first line shows that the subscription is active, so a list made now misses nothing.
	for first := true; ; first = false {
		watchdog.Reset(maxSilence)
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return err
		}
		watchdog.Stop()
		events, err := c.readEvents(line)
		if err != nil {
			return err
		}
		events.Gap = first
		if !first && events.index == 0 {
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

func (e *wireEvent) terminal() bool {
	if alloc := e.Payload.Allocation; alloc != nil {
		return !(&Alloc{Status: alloc.ClientStatus}).Live()
	}
	return e.Type == jobDeregistered || e.Type == jobCollected
}

func (c *Client) readEvents(line []byte) (Events, error) {
	var wire struct {
		Index  uint64
		Events []wireEvent
	}
	if err := json.Unmarshal(line, &wire); err != nil {
		return Events{}, fmt.Errorf("%w, in %.100q", err, line)
	}
	events := Events{index: wire.Index}
	for _, event := range wire.Events {
		result, err := c.readEvent(event, wire.Index)
		if err != nil {
			return Events{}, err
		}
		if result.apply != nil || result.lookup != nil {
			result.topic, result.terminal = event.Topic, event.terminal()
			events.changes = append(events.changes, result)
		}
	}
	return events, nil
}

// readEvent returns an empty change for an event that is of no interest.
func (c *Client) readEvent(event wireEvent, index uint64) (change, error) {
	switch payload := event.Payload; {
	case payload.Allocation != nil:
		alloc := payload.Allocation.alloc()
		return change{job: alloc.Job, apply: func(m *Mirror) { m.setAlloc(alloc) }}, nil
	case payload.Evaluation != nil:
		eval := *payload.Evaluation
		return change{job: eval.job(), apply: func(m *Mirror) {
			// The evaluation that came with an accidental job would pass for a resubmission.
			if !c.accidentalJobs.createdAt(eval.CreateIndex) {
				m.edit(eval.job()).noteEval(eval)
			}
		}}, nil
	case payload.Node != nil && event.Type == "NodeDeregistration":
		return change{node: event.Key, apply: func(m *Mirror) { m.setNode(event.Key, nil) }}, nil
	case payload.Node != nil:
		node := payload.Node.node()
		return change{node: node.ID, apply: func(m *Mirror) { m.setNode(node.ID, node) }}, nil
	case payload.Job != nil:
		return c.readJobEvent(event, index)
	}
	return change{}, nil
}

// readJobEvent returns a lookup where the event isn't enough: a purge looks like a stop, and a
// dispatch payload is still compressed.
func (c *Client) readJobEvent(event wireEvent, index uint64) (change, error) {
	job, err := c.jobs.Read(event.Payload.Job)
	if err != nil {
		return change{}, err
	}
	removal := Removal{Job: job, Collected: event.Type == jobCollected, index: index, accidental: c.accidentalJobs.contains(job)}
	result := change{job: job.Key}
	switch {
	case removal.Collected:
		result.apply = func(m *Mirror) { m.removeJob(removal) }
	case event.terminal():
		result.lookup = func(ctx context.Context) (func(*Mirror), error) { return c.lookUpStop(ctx, removal) }
	case removal.accidental:
	case job.Spec != nil && len(job.Spec.Source.Payload) > 0:
		result.lookup = func(ctx context.Context) (func(*Mirror), error) { return c.lookUpPayload(ctx, job, index) }
	default:
		result.apply = func(m *Mirror) { m.setJob(job) }
	}
	return result, nil
}

func (c *Client) lookUpPayload(ctx context.Context, packed *jobspec.Job, index uint64) (func(*Mirror), error) {
	job, err := c.jobAt(ctx, packed.Key, index)
	return func(m *Mirror) {
		// If the job has gone since, a later event says how.
		if job != nil && job.CreateIndex == packed.CreateIndex {
			m.setJob(job)
		}
	}, err
}
