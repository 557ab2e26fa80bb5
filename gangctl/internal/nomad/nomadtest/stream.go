package nomadtest

import (
	"context"
	"time"
)

const heartbeat = "{}\n"

// publish sends an event at the current index.
func (n *Nomad) publish(topic, kind string, value any) {
	n.topicIndexes[topic] = n.index
	line := mustJSON(map[string]any{
		"Index": n.index, "Events": []any{map[string]any{"Topic": topic, "Type": kind, "Payload": map[string]any{topic: value}}},
	})
	n.events = append(n.events, append(line, '\n'))
	close(n.published)
	n.published = make(chan struct{})
}

// stream is the body of the event stream. A Read returns no more than one line.
type stream struct {
	nomad   *Nomad
	ctx     context.Context
	next    int
	pending []byte
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.pending) == 0 {
		s.nomad.mutex.Lock()
		events, published := s.nomad.events, s.nomad.published
		s.nomad.mutex.Unlock()
		if s.next < len(events) {
			s.pending, s.next = events[s.next], s.next+1
			break
		}
		select {
		case <-published:
		case <-time.After(30 * time.Second):
			s.pending = []byte(heartbeat)
		case <-s.ctx.Done():
			return 0, s.ctx.Err()
		}
	}
	count := copy(p, s.pending)
	s.pending = s.pending[count:]
	return count, nil
}
