package protocol

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"sync"
)

// MaxPayload is the size limit of a frame. It leaves room for the largest environment.
const MaxPayload = 4 << 20

// Frame is one message. It travels as its kind, its length in four bytes, big-endian, and its payload.
type Frame struct {
	Kind    Kind
	Payload []byte
}

// Read returns the next frame. It refuses one past the limit before reading its payload.
func Read(r io.Reader) (Frame, error) {
	var head [5]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Frame{}, err
	}
	size := binary.BigEndian.Uint32(head[1:])
	if size > MaxPayload {
		return Frame{}, tooLarge(int64(size))
	}
	f := Frame{Kind: Kind(head[0]), Payload: make([]byte, size)}
	_, err := io.ReadFull(r, f.Payload)
	return f, err
}

func tooLarge(size int64) error {
	return fmt.Errorf("a message has %d bytes, and the limit is %d", size, MaxPayload)
}

// Decode reads the payload of a frame that must be of a kind.
func (f Frame) Decode(kind Kind, into any) error {
	if f.Kind != kind {
		return fmt.Errorf("got a message of kind %d in place of %d", f.Kind, kind)
	}
	if err := json.Unmarshal(f.Payload, into); err != nil {
		return fmt.Errorf("read a message of kind %d: %w", kind, err)
	}
	return nil
}

// Writer sends frames. It is safe for concurrent use.
type Writer struct {
	mu sync.Mutex
	to io.Writer
}

// NewWriter returns a Writer on w.
func NewWriter(w io.Writer) *Writer { return &Writer{to: w} }

// Send writes one frame.
func (w *Writer) Send(kind Kind, payload []byte) error {
	if len(payload) > MaxPayload {
		return tooLarge(int64(len(payload)))
	}
	frame := append(make([]byte, 0, 5+len(payload)), byte(kind))
	frame = append(binary.BigEndian.AppendUint32(frame, uint32(len(payload))), payload...)
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.to.Write(frame)
	return err
}

// Encode sends a message as JSON.
func (w *Writer) Encode(kind Kind, message any) error {
	payload, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return w.Send(kind, payload)
}

// Stream returns a writer that sends each write as a frame.
func (w *Writer) Stream(kind Kind) io.Writer { return stream{w, kind} }

type stream struct {
	frames *Writer
	kind   Kind
}

func (s stream) Write(p []byte) (int, error) {
	if err := s.frames.Send(s.kind, p); err != nil {
		return 0, err
	}
	return len(p), nil
}
