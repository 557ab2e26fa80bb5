// Package peers lets the members of a gang run steps for each other.
package peers

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"

	"caravan/gangctl/internal/member/protocol"
	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

// ErrNoGang says that this process runs outside any gang.
var ErrNoGang = errors.New("this command runs inside a gang, and " + gate.EnvPeersFile + " is not set")

// Gang is the gang as one member sees it.
type Gang struct {
	Self gate.Peer
	// All has every member, in rank order. Workers has the ranked ones, which run steps.
	All, Workers []gate.Peer

	env step.Env
	tls *tls.Config
}

// Load reads the list of members and the gang's secret, which the gate wrote to files that env names.
func Load(env step.Env) (*Gang, error) {
	path := env.Get(gate.EnvPeersFile)
	if path == "" {
		return nil, ErrNoGang
	}
	peers, err := readPeers(path)
	if err != nil {
		return nil, fmt.Errorf("read the gang's members from %s: %w", path, err)
	}
	secret, err := os.ReadFile(env.Get(gate.EnvSecretFile))
	if err != nil {
		return nil, fmt.Errorf("read the gang's secret from %s: %w", gate.EnvSecretFile, err)
	}
	g := &Gang{Self: peers.Members[peers.Self], All: peers.Members, env: env}
	g.Workers = slices.DeleteFunc(slices.Clone(g.All), func(p gate.Peer) bool { return !p.Ranked })
	g.tls, err = protocol.TLS(bytes.TrimSpace(secret))
	return g, err
}

func readPeers(path string) (gate.Peers, error) {
	var peers gate.Peers
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &peers)
	}
	switch {
	case err != nil:
		return peers, err
	case peers.Version != 1:
		return peers, fmt.Errorf("its format is version %d, and this gangctl knows 1; upgrade it", peers.Version)
	case peers.Self < 0 || peers.Self >= len(peers.Members):
		return peers, errors.New("this member is not among them")
	case slices.ContainsFunc(peers.Members, func(p gate.Peer) bool { return len(p.Ports) <= gate.StepPort }):
		return peers, errors.New("a member has no port for steps")
	}
	return peers, nil
}

// IsLeader reports whether this member hands out steps. The first ranked member does. So does an
// unranked member, which is a launcher and runs no steps itself.
func (g *Gang) IsLeader() bool { return !g.Self.Ranked || g.Self.Rank == g.Workers[0].Rank }

func address(p gate.Peer) string {
	return net.JoinHostPort(p.Address, strconv.Itoa(p.Ports[gate.StepPort]))
}
