package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/gate"
)

// describe waits until all members serve, and returns what they hold together.
func (s *supervisor) describe(ctx context.Context, submitted step.Env) (a jobstep.Allocation, err error) {
	a.Nodes, a.GPUType = s.job.Nodes, s.job.GPUType
	if s.gang == nil {
		a.NodeNames = []string{s.Env.Get(slurmjob.EnvNodeName)}
		a.Hosts = []string{s.ownHost(ctx, a.NodeNames[0])}
	} else {
		if a.NodeNames, err = s.nodeNames(ctx); err != nil {
			return a, err
		}
		addresses := make([]string, len(s.gang.All))
		for i, peer := range s.gang.All {
			addresses[i] = peer.Address
		}
		a.Hosts = hostNames(ctx, a.NodeNames, addresses, resolves)
	}
	s.facts.Node, s.facts.User = a.Hosts[0], userName(submitted)
	a.Facts, a.Variables = s.facts, s.allocationVariables(a.Hosts)
	return a, nil
}

func (s *supervisor) nodeNames(ctx context.Context) ([]string, error) {
	// startLimit is how long another member may take to start serving.
	const startLimit = 10 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	names := make([]string, len(s.gang.All))
	names[0] = s.Env.Get(slurmjob.EnvNodeName)
	var asking errgroup.Group
	for _, peer := range s.gang.All[1:] {
		asking.Go(func() (err error) {
			if names[peer.Rank], err = jobstep.NodeName(ctx, s.gang, peer); err != nil {
				return fmt.Errorf("reach the job's node at %s: %w", peer.Address, err)
			}
			return nil
		})
	}
	return names, asking.Wait()
}

// ownHost returns the host of a job with one node. It is kept, so that the later tasks of an array ask no DNS.
func (s *supervisor) ownHost(ctx context.Context, name string) string {
	path := s.folder.Path("host")
	if kept, _ := os.ReadFile(path); len(kept) > 0 { // The first task finds none.
		return string(kept)
	}
	address := cmp.Or(s.Env.Get(gate.EnvAddress), s.Env.Get(slurmjob.EnvNodeAddress), "127.0.0.1")
	host := hostNames(ctx, []string{name}, []string{address}, resolves)[0]
	_ = os.WriteFile(path, []byte(host), 0o600) // The next task can ask again.
	return host
}

// hostNames returns the nodes' names if all of them resolve and tell the nodes apart, and otherwise the addresses.
func hostNames(ctx context.Context, names, addresses []string, resolves func(ctx context.Context, name string, askDNS bool) bool) []string {
	const lookupLimit, atOnce = 5 * time.Second, 32
	distinct := func(hosts []string) bool {
		return len(slices.Compact(slices.Sorted(slices.Values(hosts)))) == len(hosts)
	}
	if !distinct(addresses) && distinct(names) {
		return names
	}
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(atOnce)
	for i, name := range names {
		lookups.Go(func() error {
			if !resolves(ctx, name, !isLoopback(addresses[i])) {
				return errors.ErrUnsupported
			}
			return nil
		})
	}
	if lookups.Wait() != nil || !distinct(names) {
		return addresses
	}
	return names
}

func isLoopback(address string) bool { return net.ParseIP(address).IsLoopback() }

func resolves(ctx context.Context, name string, askDNS bool) bool {
	resolver := net.DefaultResolver
	if !askDNS {
		resolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }}
	}
	_, err := resolver.LookupHost(ctx, name)
	return err == nil
}
