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

// memberPool holds the connections of one run to the members that run its steps.
type memberPool struct {
	*invocation
	gang       *peers.Gang
	connecting sync.WaitGroup

	mu          sync.Mutex
	connections []memberConnection
}

// memberConnection is the result of connecting to one member. If err and host are both nil, the member
// answered, but a step does not fit on it.
type memberConnection struct {
	rank     int
	host     *host
	links    []*peers.Link
	capacity step.Capacity
	err      error
}

func newMemberPool(v *invocation, g *peers.Gang) *memberPool {
	return &memberPool{invocation: v, gang: g}
}

// findHosts connects to all members. It is a hostFinder.
func (p *memberPool) findHosts(ctx context.Context) ([]*host, <-chan *host, error) {
	dir, err := p.workingDir()
	if err != nil {
		return nil, nil, err
	}
	request, answers := p.gang.NewRequest(p.Need, dir), make(chan memberConnection, len(p.gang.Workers))
	for _, peer := range p.gang.Workers {
		p.connecting.Go(func() { answers <- p.connect(ctx, peer, request) })
	}
	answered, err := p.awaitAnswers(ctx, answers)
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(answered, func(a, b memberConnection) int { return cmp.Compare(a.rank, b.rank) })
	var hosts []*host
	for _, conn := range answered {
		if conn.host != nil {
			hosts = append(hosts, conn.host)
		}
	}
	missing := len(p.gang.Workers) - len(answered)
	switch {
	case len(hosts) == 0 && len(answered) > 0:
		return nil, nil, fmt.Errorf("a step with %s fits on no member that serves steps: rank %d has %s",
			p.Need, answered[0].rank, answered[0].capacity)
	case len(hosts) == 0:
		return nil, nil, errors.New("no member serves steps: " + howToServe)
	case missing > 0:
		p.console.warnf("starting without %s; %s", p.describeAbsent(answered), howToServe)
	}
	late := make(chan *host)
	for range missing {
		p.connecting.Go(func() { p.addLateHost(ctx, <-answers, late) })
	}
	p.connecting.Go(func() {
		p.gang.WatchGrowth(ctx, func(peer gate.Peer) {
			p.connecting.Go(func() { p.addLateHost(ctx, p.connect(ctx, peer, request), late) })
		})
	})
	return hosts, late, nil
}

const howToServe = "members join when they run the same command or gangctl member serve, and --local uses this member alone"

// connect waits for a member to answer, and prepares one link for each step that can run there at
// once.
func (p *memberPool) connect(ctx context.Context, peer gate.Peer, request protocol.Open) memberConnection {
	conn := memberConnection{rank: peer.Rank, links: []*peers.Link{p.gang.Link(peer, request)}}
	conn.capacity, conn.err = conn.links[0].Connect(ctx)
	if slots := p.slotCount(conn.capacity); conn.err == nil && slots > 0 {
		for len(conn.links) < slots {
			conn.links = append(conn.links, p.gang.Link(peer, request))
		}
		conn.host = &host{name: fmt.Sprintf("rank-%d", peer.Rank)}
		for _, link := range conn.links {
			conn.host.executors = append(conn.host.executors, link)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connections = append(p.connections, conn)
	return conn
}

// awaitAnswers collects answers until all members have answered, or startWait has passed and a step
// fits on one of them, or --member-wait has passed.
func (p *memberPool) awaitAnswers(ctx context.Context, answers <-chan memberConnection) ([]memberConnection, error) {
	var answered []memberConnection
	startWaitOver, memberWaitOver := time.After(min(startWait, p.MemberWait)), time.After(max(startWait, p.MemberWait))
	for usable := false; len(answered) < len(p.gang.Workers) && (startWaitOver != nil || !usable); {
		select {
		case conn := <-answers:
			if ctx.Err() != nil {
				return nil, errInterrupted
			}
			if conn.err != nil {
				return nil, fmt.Errorf("rank %d: %w", conn.rank, conn.err)
			}
			answered, usable = append(answered, conn), usable || conn.host != nil
		case <-startWaitOver:
			startWaitOver = nil
		case <-memberWaitOver:
			return answered, nil
		}
	}
	return answered, nil
}

func (p *memberPool) describeAbsent(present []memberConnection) string {
	const shown = 8
	var ranks []string
	for _, peer := range p.gang.Workers {
		if !slices.ContainsFunc(present, func(conn memberConnection) bool { return conn.rank == peer.Rank }) {
			ranks = append(ranks, fmt.Sprintf("rank %d", peer.Rank))
		}
	}
	if len(ranks) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(ranks[:shown], ", "), len(ranks)-shown)
	}
	return strings.Join(ranks, ", ")
}

// addLateHost sends a member that answered after the start of the run to the dispatcher.
func (p *memberPool) addLateHost(ctx context.Context, conn memberConnection, late chan<- *host) {
	switch {
	case conn.host != nil:
		select {
		case late <- conn.host:
		case <-ctx.Done():
		}
	case conn.err != nil && ctx.Err() == nil:
		p.console.warnf("rank %d: %v", conn.rank, conn.err)
	}
}

// close closes all links. The context that was passed to findHosts must have ended.
func (p *memberPool) close() {
	p.connecting.Wait()
	for _, conn := range p.connections {
		for _, link := range conn.links {
			link.Close()
		}
	}
}

// release tells the other members that this run is over. Call it after close.
func (p *memberPool) release(ctx context.Context) {
	lostRanks := map[int]bool{}
	for _, conn := range p.connections {
		if conn.host != nil && conn.host.lost {
			lostRanks[conn.rank] = true
		}
	}
	if err := p.gang.Release(ctx, false, max(p.MemberWait, time.Second), lostRanks); err != nil {
		p.console.warnf("%v", err)
	}
}
