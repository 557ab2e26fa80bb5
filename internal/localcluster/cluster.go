// Package localcluster runs real Nomad agents, both plugins and the controller on one
// Linux machine, over loopback. It serves `gangctl dev` and the end-to-end tests.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/localcluster/proctree"
)

// Cluster is a running cluster. Stop, StartNode and AddController must not run concurrently.
type Cluster struct {
	// API talks to the first server with every right.
	API         *api.Client
	Servers     []*Server
	Nodes       []*Node
	Controllers []*Controller
	// ControllerToken has the least policy, and is empty without ACLs.
	ControllerToken string

	config Config
	// token is the management token.
	token     string
	processes []*Process
	// held is what must stay open until every process has ended: locks and port blocks.
	held    []io.Closer
	cgroups *os.File
	exits   chan *Process
}

// Start returns once every node offers all its GPUs and the controller listens.
// On an error nothing is left running, and the logs stay in config.Dir.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	c := &Cluster{config: config, exits: make(chan *Process, 1)}
	if err := c.claimDir(); err != nil {
		return nil, errors.Join(err, c.release())
	}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	c.cgroups = shareCgroups()
	if c.config.TLS {
		if err := c.makeCertificates(ctx); err != nil {
			return err
		}
	}
	// A client that starts before the servers are ready waits up to half a minute to try again.
	if err := c.startServers(ctx); err != nil {
		return err
	}
	for _, spec := range c.config.Nodes {
		if _, err := c.StartNode(spec); err != nil {
			return err
		}
	}
	for _, node := range c.Nodes {
		if err := node.WaitReady(ctx); err != nil {
			return err
		}
	}
	if c.config.NoController {
		return nil
	}
	controller, err := c.AddController(ctx, c.config.Controller)
	if err != nil || !c.config.AwaitLeader {
		return err
	}
	return controller.waitLeading(ctx)
}

// Exits yields a process that ended other than through Process.Kill or Cluster.Stop.
func (c *Cluster) Exits() <-chan *Process { return c.exits }

// LogDir is the folder with a log for each process.
func (c *Cluster) LogDir() string { return filepath.Join(c.config.Dir, "logs") }

func (c *Cluster) statePath(elements ...string) string {
	return filepath.Join(append([]string{c.config.Dir, "state"}, elements...)...)
}

// Stop kills every process of the cluster, tasks included, and removes its mounts and cgroups.
// The files stay.
func (c *Cluster) Stop() error {
	for _, process := range c.processes {
		process.expectExit()
	}
	err := c.sweep()
	for _, process := range c.processes {
		process.Kill()
	}
	if c.cgroups != nil {
		releaseCgroups(c.cgroups)
		c.cgroups = nil
	}
	if err = errors.Join(err, c.release()); err != nil {
		return fmt.Errorf("stop the cluster in %s: %w", c.config.Dir, err)
	}
	return nil
}

// sweep removes what agents with this cluster's folder have left outside it.
func (c *Cluster) sweep() error {
	root := c.statePath()
	return errors.Join(proctree.KillAll(root), removeAllocCgroups(c.allocIDs()), unmountUnder(root), removeSharedMemory(root))
}

func (c *Cluster) allocIDs() []string {
	var ids []string
	nodes, _ := os.ReadDir(c.statePath()) // A missing folder holds no allocations.
	for _, node := range nodes {
		allocs, _ := os.ReadDir(c.statePath(node.Name(), "alloc"))
		for _, alloc := range allocs {
			if len(alloc.Name()) == len("00000000-0000-0000-0000-000000000000") {
				ids = append(ids, alloc.Name())
			}
		}
	}
	return ids
}

func (c *Cluster) release() error {
	var err error
	for _, closer := range c.held {
		err = errors.Join(err, closer.Close())
	}
	c.held = nil
	return err
}
