package monitor

import (
	"strings"
	"sync"

	"caravan/internal/gpu"
)

// reading is what one poll learned of one GPU. With err set it has nothing else.
type reading struct {
	err    error
	status gpu.Status
	// watchErr and processErr mean that XIDs, or processes, go unseen.
	watchErr   error
	processErr error
	// entitled counts the processes of tasks that have booked the GPU. foreign has the others, but
	// for the server of MPS, which works for tasks and outlives them.
	entitled int
	mps      bool
	foreign  []gpu.Process
}

// readAll reads the GPUs that aren't ignored, all at once.
func (m *Monitor) readAll() map[string]*reading {
	readings := map[string]*reading{}
	watch := map[string]bool{}
	m.mu.Lock()
	for uuid, c := range m.cards {
		if !c.ignored {
			readings[uuid], watch[uuid] = &reading{}, !c.watched
		}
	}
	m.mu.Unlock()

	var all sync.WaitGroup
	for uuid, r := range readings {
		all.Go(func() {
			got, err := bounded(m.calls, uuid, func() (reading, error) { return m.read(uuid, watch[uuid]) })
			*r, r.err = got, err
		})
	}
	all.Wait()
	return readings
}

func (m *Monitor) read(uuid string, watch bool) (reading, error) {
	status, err := m.library.Status(uuid)
	if err != nil {
		return reading{}, err
	}
	r := reading{status: status}
	if status.MIG {
		return r, nil
	}
	if watch {
		r.watchErr = m.library.WatchXIDs(uuid)
	}
	var processes []gpu.Process
	processes, r.processErr = m.library.Processes(uuid)
	for _, p := range processes {
		switch {
		case strings.HasPrefix(m.host.Name(p.PID), "nvidia-cuda-mps"):
			r.mps = true
		case m.host.Entitled(p.PID, uuid):
			r.entitled++
		default:
			r.foreign = append(r.foreign, p)
		}
	}
	return r, nil
}

// link is the closeness of two GPUs, and whether it needs no further measuring.
type link struct {
	closeness int
	final     bool
}

func (r *reading) fabricSettled() bool {
	return r.status.Fabric == nil || r.status.Fabric.NotReady == ""
}

// measureLinks measures each pair of answering GPUs once. Links to a switch may be down until the
// fabric is ready, so what was measured before that is measured again.
func (m *Monitor) measureLinks(readings map[string]*reading) {
	for a, first := range readings {
		for b, second := range readings {
			pair := [2]string{a, b}
			if m.links[pair].final || a >= b || first.err != nil || second.err != nil {
				continue
			}
			closeness, err := bounded(m.calls, "links", func() (int, error) { return m.library.Closeness(a, b) })
			if err == nil {
				m.links[pair] = link{closeness: closeness, final: first.fabricSettled() && second.fabricSettled()}
			}
		}
	}
}

func (m *Monitor) addLinks(offers []Offer) {
	for i, offer := range offers {
		offers[i].Links = map[int]int{}
		for _, peer := range offers {
			if link, ok := m.links[[2]string{min(offer.UUID, peer.UUID), max(offer.UUID, peer.UUID)}]; ok {
				offers[i].Links[peer.Index] = link.closeness
			}
		}
	}
}
