// Package nomadtest is a model of Nomad for tests: one namespace, GPUs as the only resource, and groups
// of one task whose command only takes time. It speaks Nomad's HTTP API, so the whole controller
// can run against it, and it keeps a history of what each command really did. A test compares its
// behaviour with a real agent's.
package nomadtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

// Tick is the time between two steps of the scheduler and the clients.
const Tick = 50 * time.Millisecond

// Nomad is the cluster. It is safe for concurrent use. Set its function fields before Run. They
// must not call its methods.
type Nomad struct {
	// Program says what a member's command will do. It is called as the command starts.
	Program func(Member) Program
	// Preparation says how long a member's artifacts and templates take to arrive. It is called
	// only for a task that has some.
	Preparation func(Member) time.Duration
	// StartDelay, if set, says how long the client takes to start a task that has neither a gate nor anything to prepare.
	StartDelay func(Member) time.Duration
	// Refuse, if set, stands for the checks that Nomad makes of a job that is registered or planned,
	// such as a namespace's list of allowed drivers.
	Refuse func(*api.Job) error
	// Tokens, if set, turns ACLs on, and has the tokens by their secrets. Each has every right. Any other secret
	// is that of a workload identity.
	Tokens map[string]api.ACLToken

	mutex  sync.Mutex
	random *rand.Rand
	index  uint64
	// topicIndexes has the Raft index of the last change of each topic of the event stream.
	topicIndexes map[string]uint64
	nodes        []*node
	jobs         map[string]*job
	// allocs has the allocations that the servers know, and onClients those that a client still runs or
	// has yet to report. everPlaced has all that ever existed, except those that only interrupt a
	// download. Each list is in the order of placement.
	allocs, onClients, everPlaced []*alloc
	evals                         []*api.Evaluation
	variables                     map[string]*api.Variable
	// events has the lines of the event stream. published is closed and replaced after each new line.
	events    [][]byte
	published chan struct{}
}

// New returns a cluster of nodes that each have the given number of GPUs.
func New(seed uint64, nodes, gpus int) *Nomad {
	n := &Nomad{
		random: rand.New(rand.NewPCG(seed, 1)), index: 1, topicIndexes: map[string]uint64{},
		jobs: map[string]*job{}, variables: map[string]*api.Variable{}, published: make(chan struct{}),
	}
	for i := range nodes {
		n.nodes = append(n.nodes, newNode(NodeID(i), gpus))
		// The driver can end a download only on some nodes.
		n.nodes[i].Attributes[names.NodeAttrInterrupts] = strconv.FormatBool(i%2 == 0)
		// A gang with a member on the second node needs templates for its gates.
		n.nodes[i].Attributes[names.NodeAttrTaskAPI] = strconv.FormatBool(i != 1)
	}
	return n
}

// NodeID is the ID, and the name, of the node with an index.
func NodeID(index int) string { return fmt.Sprint("node-", index+1) }

// Run runs the scheduler, the drainer and the clients, each with random delays, until the context ends.
func (n *Nomad) Run(ctx context.Context) {
	for ctx.Err() == nil {
		time.Sleep(Tick)
		n.mutex.Lock()
		n.schedule()
		n.drain()
		for _, a := range n.onClients {
			if n.random.IntN(3) == 0 {
				n.runClient(a)
			}
		}
		n.onClients = slices.DeleteFunc(n.onClients, func(a *alloc) bool { return a.main.dead() && !a.unreported })
		n.mutex.Unlock()
	}
}

// nextIndex begins a write, and returns its Raft index.
func (n *Nomad) nextIndex() uint64 {
	n.index++
	return n.index
}
