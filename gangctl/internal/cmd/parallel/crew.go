package parallel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"caravan/gangctl/internal/member/peers"
	"caravan/gangctl/internal/member/protocol"
	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

// startWait is how long a run waits for all members before it starts with those that it has.
const startWait = 10 * time.Second

// crew is the members that one run uses.
type crew struct {
	*invocation
	gang       *peers.Gang
	recruiting sync.WaitGroup

	mu       sync.Mutex
	recruits []recruit
}

// recruit is a member's answer. Without an error, host is nil if no step fits there.
type recruit struct {
	rank     int
	host     *host
	links    []*peers.Link
	capacity step.Capacity
	err      error
}

func newCrew(v *invocation, g *peers.Gang) *crew { return &crew{invocation: v, gang: g} }

// gather is a hostFinder.
func (c *crew) gather(ctx context.Context) ([]*host, <-chan *host, error) {
	dir, err := c.workingDir()
	if err != nil {
		return nil, nil, err
	}
	open, answers := c.gang.Request(c.need, dir), make(chan recruit, len(c.gang.Workers))
	for _, peer := range c.gang.Workers {
		c.recruiting.Go(func() { answers <- c.recruit(ctx, peer, open) })
	}
	early, err := c.awaitAnswers(ctx, answers)
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(early, func(a, b recruit) int { return cmp.Compare(a.rank, b.rank) })
	var hosts []*host
	for _, r := range early {
		if r.host != nil {
			hosts = append(hosts, r.host)
		}
	}
	missing := len(c.gang.Workers) - len(early)
	switch {
	case len(hosts) == 0 && len(early) > 0:
		return nil, nil, fmt.Errorf("a step with %s fits on no member that serves steps: rank %d has %s",
			c.need, early[0].rank, early[0].capacity)
	case len(hosts) == 0:
		return nil, nil, errors.New("no member serves steps: " + howToServe)
	case missing > 0:
		c.console.warnf("starting without %s; %s", c.absent(early), howToServe)
	}
	late := make(chan *host)
	for range missing {
		c.recruiting.Go(func() { c.takeIn(ctx, <-answers, late) })
	}
	c.recruiting.Go(func() {
		c.gang.WatchGrowth(ctx, func(peer gate.Peer) {
			c.recruiting.Go(func() { c.takeIn(ctx, c.recruit(ctx, peer, open), late) })
		})
	})
	return hosts, late, nil
}

const howToServe = "members join when they run the same command or gangctl member serve, and --local uses this member alone"

func (c *crew) recruit(ctx context.Context, peer gate.Peer, open protocol.Open) recruit {
	r := recruit{rank: peer.Rank, links: []*peers.Link{c.gang.Link(peer, open)}}
	r.capacity, r.err = r.links[0].Connect(ctx)
	if slots := c.slots(r.capacity); r.err == nil && slots > 0 {
		for len(r.links) < slots {
			r.links = append(r.links, c.gang.Link(peer, open))
		}
		r.host = &host{name: fmt.Sprintf("rank-%d", peer.Rank)}
		for _, link := range r.links {
			r.host.executors = append(r.host.executors, link)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recruits = append(c.recruits, r)
	return r
}

// awaitAnswers returns when all have answered, when a member with room has and startWait is
// over, or after --member-wait.
func (c *crew) awaitAnswers(ctx context.Context, answers <-chan recruit) ([]recruit, error) {
	var early []recruit
	soft, hard := time.After(min(startWait, c.memberWait)), time.After(max(startWait, c.memberWait))
	for usable := false; len(early) < len(c.gang.Workers) && (soft != nil || !usable); {
		select {
		case r := <-answers:
			if ctx.Err() != nil {
				return nil, errInterrupted
			}
			if r.err != nil {
				return nil, fmt.Errorf("rank %d: %w", r.rank, r.err)
			}
			early, usable = append(early, r), usable || r.host != nil
		case <-soft:
			soft = nil
		case <-hard:
			return early, nil
		}
	}
	return early, nil
}

func (c *crew) absent(present []recruit) string {
	const shown = 8
	var ranks []string
	for _, peer := range c.gang.Workers {
		if !slices.ContainsFunc(present, func(r recruit) bool { return r.rank == peer.Rank }) {
			ranks = append(ranks, fmt.Sprintf("rank %d", peer.Rank))
		}
	}
	if len(ranks) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(ranks[:shown], ", "), len(ranks)-shown)
	}
	return strings.Join(ranks, ", ")
}

// takeIn gives a member to a run that has started.
func (c *crew) takeIn(ctx context.Context, r recruit, late chan<- *host) {
	switch {
	case r.host != nil:
		select {
		case late <- r.host:
		case <-ctx.Done():
		}
	case r.err != nil && ctx.Err() == nil:
		c.console.warnf("rank %d: %v", r.rank, r.err)
	}
}

// disband closes all links. The context that gather got must have ended.
func (c *crew) disband() {
	c.recruiting.Wait()
	for _, r := range c.recruits {
		for _, link := range r.links {
			link.Close()
		}
	}
}

// release lets the members that serve only this run go on. It follows disband.
func (c *crew) release(ctx context.Context) {
	gone := map[int]bool{}
	for _, r := range c.recruits {
		if r.host != nil && r.host.lost {
			gone[r.rank] = true
		}
	}
	if err := c.gang.Release(ctx, false, max(c.memberWait, time.Second), gone); err != nil {
		c.console.warnf("%v", err)
	}
}
