package journal

import (
	"context"
	"errors"
	"time"

	"caravan/gangctl/internal/nomad"
)

const (
	cursorPath = pathPrefix + "cursor"
	// cursorInterval is the least time between two writes of the cursor, and how far that stays behind. A write of a
	// record that seemed to fail may arrive unseen, below the cursor. The loop finds it when it tries again, which
	// is sooner than this.
	cursorInterval = 15 * time.Second
)

// cursor says how far the journal has come, in Raft indexes. It spares the receivers a repeat of every job that
// Nomad still has, after each change of leader. An old cursor only causes repeats.
type cursor struct {
	// Records is the index up to which records have been entered, and Allocs the index before which the changes of
	// allocations have been.
	Records uint64 `json:"records"`
	Allocs  uint64 `json:"allocs"`
}

func (c cursor) covers(other cursor) bool {
	return c.Records >= other.Records && c.Allocs >= other.Allocs
}

func (c cursor) max(other cursor) cursor {
	return cursor{max(c.Records, other.Records), max(c.Allocs, other.Allocs)}
}

func (c cursor) min(other cursor) cursor {
	return cursor{min(c.Records, other.Records), min(c.Allocs, other.Allocs)}
}

type storedCursor struct {
	Version int `json:"version"`
	cursor
}

// cursorStore keeps the cursor in a variable.
type cursorStore struct {
	variables Variables
	variable  nomad.Variable
	stored    cursor
	index     uint64
	// newer says that the variable is a later release's, which is never overwritten.
	newer bool
}

// load takes a cursor that can't be decoded for none.
func (s *cursorStore) load(ctx context.Context) error {
	text, index, err := s.variables.ReadVariable(ctx, s.variable)
	if err != nil {
		return err
	}
	var read storedCursor
	err = decodeVersioned(text, &read)
	s.stored, s.index, s.newer = cursor{}, index, errors.Is(err, errNewerFormat)
	if err == nil {
		s.stored = read.cursor
	}
	return nil
}

func (s *cursorStore) save(ctx context.Context, c cursor) error {
	if s.newer {
		return nil
	}
	index, err := s.variables.WriteVariable(ctx, s.variable, string(encode(storedCursor{formatVersion, c})), s.index)
	if errors.Is(err, nomad.ErrConflict) {
		// A write that seemed to fail has arrived. The next save builds on that.
		return s.load(ctx)
	}
	if err == nil {
		s.stored, s.index = c, index
	}
	return err
}
