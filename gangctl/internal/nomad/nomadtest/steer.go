package nomadtest

import "time"

// These let a test stand in for a command that talks to the controller, and so can't know beforehand when it will exit.
// They take the Member that Program was given.

// CommandOf returns the command, and whether its node can reach the cluster.
func (n *Nomad) CommandOf(m Member) (c Command, connected bool) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	a := n.placed(m.Alloc)
	return a.history.Commands[len(m.Commands)], a.node.connected()
}

// Exit has the command exit now, unless it is already ending for a signal or a stop.
func (n *Nomad) Exit(m Member, code int) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if a := n.placed(m.Alloc); a.command() == &a.history.Commands[len(m.Commands)] && a.ending == Exited {
		a.endsAt, a.exitCode = time.Now(), code
	}
}

func (n *Nomad) placed(allocID string) *alloc {
	for _, a := range n.everPlaced {
		if a.ID == allocID {
			return a
		}
	}
	panic("no allocation has the ID " + allocID)
}
