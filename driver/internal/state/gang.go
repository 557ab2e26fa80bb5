package state

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"caravan/internal/booking"
)

const peersFile = "peers"

// Gang is the record of the tasks on this node that may share memory with each other.
type Gang struct{ dir string }

// Peer is one start of such a task.
type Peer struct {
	// ID is Nomad's name for the start, and Dir its Task's.
	ID   string            `json:"id"`
	Dir  string            `json:"dir"`
	GPUs []booking.Booking `json:"gpus"`
	// Cohort names the peers that it shares with. It is empty until the first of them runs.
	Cohort string `json:"cohort,omitempty"`
	// Counts has the UUIDs of the peers' GPUs whose going would change the numbers of its own.
	Counts []string `json:"counts,omitempty"`
	Ended  bool     `json:"ended,omitempty"`
}

// Gang returns the record of the tasks that agree in all of the keys.
func (s Store) Gang(keys ...string) Gang {
	return Gang{dir: s.path("gangs", fileName(strings.Join(keys, "\x00")))}
}

// Gangs returns all records.
func (s Store) Gangs() []Gang {
	entries, _ := os.ReadDir(s.path("gangs"))
	gangs := make([]Gang, len(entries))
	for i, entry := range entries {
		gangs[i] = Gang{dir: s.path("gangs", entry.Name())}
	}
	return gangs
}

// LockGangs keeps all others from the records until the result is closed.
func (s Store) LockGangs() (io.Closer, error) {
	if err := os.MkdirAll(s.path("gangs"), 0o700); err != nil {
		return nil, err
	}
	return lock(s.path("gangs"))
}

// Peers returns the tasks in the order in which they came.
func (g Gang) Peers() ([]Peer, error) {
	peers, _, err := loadAt[[]Peer](g.dir, peersFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return peers, err
}

// SavePeers removes the record once all have ended.
func (g Gang) SavePeers(peers []Peer) error {
	if !slices.ContainsFunc(peers, func(p Peer) bool { return !p.Ended }) {
		return os.RemoveAll(g.dir)
	}
	if err := os.MkdirAll(g.dir, 0o700); err != nil {
		return err
	}
	return replaceAt(g.dir, peersFile, peers)
}
