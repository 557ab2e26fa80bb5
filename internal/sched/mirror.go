package sched

import (
	"caravan/internal/names"
	"caravan/internal/placement"
)

// mirror keeps the placement policy's books in step with a room.
type mirror struct {
	books *placement.Cluster
	// booked has all that the books hold on each node, as one choice.
	booked []placement.Choice
	seen   int
}

// books returns the room as the placement policy sees it.
func (r *room) books() *placement.Cluster {
	if r.mirror == nil {
		m := &mirror{books: r.cluster.newBooks(), booked: make([]placement.Choice, len(r.spaces)), seen: len(r.changes)}
		bookings := make([]placement.BookedShare, r.cluster.gpuCount())
		for node := range r.spaces {
			n := len(r.spaces[node].gpus)
			m.booked[node], bookings = placement.Choice{Node: node, GPUs: bookings[:n]}, bookings[n:]
			m.reflect(r, node)
		}
		r.mirror = m
	}
	m := r.mirror
	for _, node := range r.changes[m.seen:] {
		m.books.Release(m.booked[node])
		m.reflect(r, int(node))
	}
	m.seen = len(r.changes)
	return m.books
}

func (m *mirror) reflect(r *room, node int) {
	s, capacity, booked := &r.spaces[node], r.cluster.nodes[node].Capacity, &m.booked[node]
	booked.CPU, booked.Memory = capacity.CPU-s.CPU, capacity.Memory-s.Memory
	for gpu, free := range s.gpus {
		booked.GPUs[gpu] = placement.BookedShare{GPU: gpu, Milli: names.WholeGPU - int(max(free, 0))}
	}
	m.books.Book(*booked)
}
