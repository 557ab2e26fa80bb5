package logs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path"

	"github.com/hashicorp/nomad/api"
)

// frame is a piece of one of a log's files. The zero frame marks the end.
type frame struct {
	number int
	data   []byte
}

// frames is an answer of Nomad's route for logs.
type frames struct {
	stream  *stream
	decoder *json.Decoder
	io.Closer
}

func (s *stream) open(ctx context.Context, from allocation, offset int64) (*frames, error) {
	body, err := from.get(ctx, "logs", url.Values{"task": {s.task}, "type": {s.kind}, "origin": {api.OriginStart}, "offset": {itoa(offset)}})
	if err != nil {
		return nil, err
	}
	return &frames{s, json.NewDecoder(body), body}, nil
}

func (f *frames) next() (frame, error) {
	for {
		var read api.StreamFrame
		if err := f.decoder.Decode(&read); errors.Is(err, io.EOF) {
			return frame{}, nil
		} else if err != nil {
			return frame{}, fmt.Errorf("read the log of task %s: %w", f.stream.task, err)
		}
		if number, ours := f.stream.numberOf(path.Base(read.File)); ours && len(read.Data) > 0 {
			return frame{number, read.Data}, nil
		}
	}
}

// readViaLogsRoute does the work of readFiles for a token that may read logs but not files. Nomad's
// route for logs names the file of each piece, but counts offsets from the start of the oldest file
// that it still has. So an offset is valid only while that file exists.
func (s *stream) readViaLogsRoute(ctx context.Context, from allocation) error {
	const tries = 2
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return s.print(func(to io.Writer) error {
		for try := 0; try < tries && s.offset > 0 && s.oldest <= s.number; try++ {
			if done, err := s.resume(ctx, from, to); done || err != nil {
				return err
			}
		}
		return s.readFromStart(ctx, from, to)
	})
}

// resume asks for the log from the last byte that was read. It reports false, and has printed
// nothing, if the oldest file turns out to be gone.
func (s *stream) resume(ctx context.Context, from allocation, to io.Writer) (done bool, err error) {
	maps.DeleteFunc(s.sizes, func(number int, _ int64) bool { return number < s.oldest })
	offset := s.offset - 1
	for _, size := range s.sizes {
		offset += size
	}
	answer, err := s.open(ctx, from, offset)
	if err != nil {
		return false, err
	}
	defer answer.Close()
	pending := make([]frame, 2)
	for i := range pending {
		if pending[i], err = answer.next(); err != nil {
			return false, err
		}
	}
	if pending[0].number == s.number && len(pending[0].data) == 1 && pending[1].data == nil {
		return true, nil
	}
	// Nomad has resolved the offset by now. If the assumed file is still the oldest, it was the oldest
	// then too.
	assumed := s.oldest
	if s.oldest, err = s.oldestFile(ctx, from); err != nil {
		s.oldest = assumed
		return false, err
	}
	if s.oldest != assumed || pending[0].number != s.number {
		return false, nil
	}
	return true, s.copyFrames(answer, pending, s.offset-1, to)
}

func (s *stream) oldestFile(ctx context.Context, from allocation) (int, error) {
	answer, err := s.open(ctx, from, 0)
	if err != nil {
		return 0, err
	}
	defer answer.Close()
	first, err := answer.next()
	return first.number, err
}

// readFromStart asks for the whole log, and leaves out what was printed before.
func (s *stream) readFromStart(ctx context.Context, from allocation, to io.Writer) error {
	answer, err := s.open(ctx, from, 0)
	if err != nil {
		return err
	}
	defer answer.Close()
	first, err := answer.next()
	if err != nil || first.data == nil {
		return err
	}
	s.oldest = first.number
	if err := s.reportRemoved(s.number, first.number); err != nil {
		return err
	}
	return s.copyFrames(answer, []frame{first}, 0, to)
}

// copyFrames prints what is new in some frames and in the rest of their answer. The first begins
// at the offset at of its file.
func (s *stream) copyFrames(answer *frames, pending []frame, at int64, to io.Writer) (err error) {
	number := pending[0].number
	for {
		var f frame
		if len(pending) > 0 {
			f, pending = pending[0], pending[1:]
		} else if f, err = answer.next(); err != nil {
			return err
		}
		if f.data == nil {
			return nil
		}
		if f.number != number {
			if err := s.reportRemoved(max(number+1, s.number), f.number); err != nil {
				return err
			}
			number, at = f.number, 0
		}
		if number > s.number {
			s.sizes[s.number], s.number, s.offset = s.offset, number, 0
		}
		if end := at + int64(len(f.data)); number == s.number && end > s.offset {
			if _, err := to.Write(f.data[s.offset-at:]); err != nil {
				return err
			}
			s.offset = end
		}
		at += int64(len(f.data))
	}
}
