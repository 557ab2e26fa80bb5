// Package prover sends each task that is to run as its owner the proof for which its driver waits. It follows
// the states that the loop publishes, and stores nothing: a new leader sends the proofs again.
package prover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/userproof"
)

const (
	// interval is how often the latest state is looked at.
	interval = 50 * time.Millisecond
	// A node that doesn't answer takes at most mostPerNode of the mostAtATime calls, each for callTimeout.
	mostAtATime, mostPerNode = 32, 4
	callTimeout              = 15 * time.Second
	// The wait after a failure doubles from the first of these to the second.
	firstRetry, longestRetry = time.Second, 15 * time.Second
)

// Nomad is what the prover needs of a nomad.Client.
type Nomad interface {
	AllocVersion(ctx context.Context, alloc *nomad.Alloc) (nomad.AllocVersion, error)
	Signal(ctx context.Context, namespace, alloc, task, signal string) error
}

// errRefused marks an allocation that is to get no proof.
var errRefused = errors.New("the allocation gets no proof of its user")

// progress is how far the latest request of one allocation has come.
type progress struct {
	// settled has the starts that need nothing more.
	settled map[start]bool
	busy    bool
	backoff time.Duration
	retryAt time.Time
}

type result struct {
	request request
	err     error
}

type prover struct {
	client Nomad
	log    hclog.Logger
	// allocs is by the allocation's ID, and calls counts those under way by the node's.
	allocs  map[string]*progress
	calls   map[string]int
	inTotal int
	results chan result
}

// Run sends proofs until the context ends. latest returns the loop's latest state.
func Run(ctx context.Context, latest func(context.Context) (*state.State, error), client Nomad, log hclog.Logger) {
	p := &prover{client: client, log: log, calls: map[string]int{}, results: make(chan result, mostAtATime)}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var seen *state.State
	var wanted []request
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-p.results:
			p.note(r)
		case <-ticker.C:
			if current, err := latest(ctx); err == nil && current != seen {
				seen, wanted = current, requests(current)
				p.keepOnly(wanted)
			}
		}
		for _, r := range wanted {
			p.begin(ctx, r)
		}
	}
}

func (p *prover) keepOnly(wanted []request) {
	kept := make(map[string]*progress, len(wanted))
	for _, r := range wanted {
		if kept[r.alloc.ID] = p.allocs[r.alloc.ID]; kept[r.alloc.ID] == nil {
			kept[r.alloc.ID] = &progress{settled: map[start]bool{}}
		}
	}
	p.allocs = kept
}

// begin starts on what is left of a request, if its turn has come.
func (p *prover) begin(ctx context.Context, r request) {
	done := p.allocs[r.alloc.ID]
	if done.busy || p.inTotal == mostAtATime || p.calls[r.alloc.NodeID] == mostPerNode {
		return
	}
	var left []start
	for _, s := range r.starts {
		if !done.settled[s] {
			left = append(left, s)
		}
	}
	if len(left) == 0 || time.Now().Before(done.retryAt) {
		return
	}
	r.starts, done.busy = left, true
	p.inTotal++
	p.calls[r.alloc.NodeID]++
	go func() { p.results <- result{r, p.prove(ctx, r)} }()
}

// prove goes by the job that the allocation itself has, which needn't be the one that the controller registered.
func (p *prover) prove(ctx context.Context, r request) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	version, err := p.client.AllocVersion(ctx, r.alloc)
	if err != nil {
		return err
	}
	sealed, err := jobspec.SealedTasks(version.Job, r.alloc.Group, r.key.Public())
	if err != nil {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	for _, s := range r.starts {
		task := version.TaskStates[s.task]
		if task.StartedAt.UnixNano() < s.at {
			return fmt.Errorf("the server has yet to hear that task %q has started", s.task)
		}
		user := sealed[s.task].User
		if user == "" || task.State == "dead" || !r.member && !sealed[s.task].Poststop {
			continue
		}
		proof := r.key.Prove(userproof.Claim{Alloc: r.alloc.ID, Task: s.task, User: user, Started: task.StartedAt})
		if err := p.client.Signal(ctx, r.alloc.Job.Namespace, r.alloc.ID, s.task, proof); err != nil {
			return err
		}
	}
	return nil
}

func (p *prover) note(r result) {
	alloc := r.request.alloc
	p.inTotal--
	if p.calls[alloc.NodeID]--; p.calls[alloc.NodeID] == 0 {
		delete(p.calls, alloc.NodeID)
	}
	done := p.allocs[alloc.ID]
	if done == nil {
		return
	}
	if r.err != nil && done.backoff == 0 {
		p.log.Warn("could not prove a task's Unix user", "job", alloc.Job.String(), "alloc", alloc.ID, "error", r.err)
	}
	done.busy = false
	if r.err != nil && !errors.Is(r.err, errRefused) {
		done.backoff = min(max(2*done.backoff, firstRetry), longestRetry)
		done.retryAt = time.Now().Add(done.backoff)
		return
	}
	done.backoff = 0
	for _, s := range r.request.starts {
		done.settled[s] = true
	}
}
