package jobstep

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/member/jobstep/layout"
	"caravan/gangctl/internal/member/peers"
	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

// dialLimit is how long a member that has served before may take to answer.
const dialLimit = 30 * time.Second

// Client runs one step of the job that its process is a part of.
type Client struct {
	Allocation
	// Step and Placement are set by Book.
	Step      int
	Placement layout.Placement

	folder Folder
	rank   int
	gang   func() (*peers.Gang, error)
	leader connection
	// freed is closed when the leader has taken the booking back, or is lost.
	freed chan struct{}

	members []*remotePart
	events  chan Event
}

type connection struct {
	net.Conn
	link
}

// Connect asks the job's first member about the job.
func Connect(ctx context.Context, env step.Env) (c *Client, err error) {
	c = &Client{folder: FolderOf(env), rank: RankOf(env), gang: sync.OnceValues(func() (*peers.Gang, error) { return peers.Load(env) })}
	if env.Get(gate.EnvPeersFile) != "" && env.Get("SLURM_JOB_NUM_NODES") != "1" {
		// Deriving the gang's key takes a millisecond, which can pass while the step is booked.
		go c.gang() //nolint:errcheck // dial gets the same result.
	}
	if c.leader, err = c.dial(ctx, 0); err == nil {
		err = c.leader.ask(kindDescribe, &c.Allocation)
	}
	if err != nil {
		return nil, fmt.Errorf("reach the job's first node: %w", err)
	}
	return c, nil
}

// RankOf returns the rank of the member whose environment is env. Each task of an array is a job of one node.
func RankOf(env step.Env) (rank int) {
	if env.Get(gate.EnvPeersFile) != "" && env.Get(gate.EnvIndex) == "" {
		_, _ = fmt.Sscan(env.Get(gate.EnvGangRank), &rank) // The gate sets it for every gang.
	}
	return rank
}

func (c *Client) dial(ctx context.Context, rank int) (_ connection, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	var conn net.Conn
	if rank == c.rank {
		conn, err = c.folder.dial(ctx)
	} else if gang, errLoad := c.gang(); errLoad != nil {
		err = errLoad
	} else {
		conn, err = gang.Dial(ctx, gang.All[rank])
	}
	return connection{conn, newLink(conn)}, err
}

// Book waits for room for the step, until ctx ends. It calls waiting if there is none at first.
func (c *Client) Book(ctx context.Context, request layout.Request, waiting func()) error {
	stop := context.AfterFunc(ctx, func() { _ = c.leader.Close() }) // That ends the read.
	err := c.leader.send(kindBook, request)
	var granted grant
	for err == nil && granted.Placement.Parts == nil {
		frame, errRead := c.leader.receive()
		if err = errRead; err == nil && frame.Kind == kindWaiting {
			waiting()
		} else if err == nil {
			err = decode(frame, &granted)
		}
	}
	if !stop() {
		return context.Cause(ctx)
	}
	c.Step, c.Placement = granted.Step, granted.Placement
	return err
}

// Close ends the tasks that still run. After Launch it returns once the step's room is free, so that a next step finds it so.
func (c *Client) Close() {
	for _, member := range c.members {
		if member.Conn != nil {
			_ = member.Close() // Nothing is left to send.
		}
	}
	if c.freed != nil && c.leader.Send(kindFree, nil) == nil {
		for limit := time.After(dialLimit); limit != nil; {
			select {
			case <-c.events:
			case <-c.freed:
				limit = nil
			case <-limit:
				limit = nil
			}
		}
	}
	_ = c.leader.Close() // Nothing is left to send.
}

// NodeName asks another member for the name of its node. It waits for the member to serve, until ctx ends.
func NodeName(ctx context.Context, gang *peers.Gang, peer gate.Peer) (name string, err error) {
	conn, err := gang.Dial(ctx, peer)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })() // That ends the read.
	err = newLink(conn).ask(kindName, &name)
	return name, err
}

// AwaitEntry waits until the job has started on this member, which must be its first, or until ctx ends.
func AwaitEntry(ctx context.Context, folder Folder) (entry Entry, err error) {
	conn, err := folder.dial(ctx)
	for err != nil {
		if !backoff.Sleep(ctx, 20*time.Millisecond) {
			return entry, err
		}
		conn, err = folder.dial(ctx)
	}
	defer conn.Close()
	err = newLink(conn).ask(kindEnter, &entry)
	return entry, err
}
