package journal

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"caravan/gangctl/internal/nomad"
)

const (
	pathPrefix   = "caravan/journal/"
	variableItem = "json"
	// formatVersion is that of the pages with their entries, and of the cursor.
	formatVersion = 1
	// partBytes is how much of a page one variable holds. As base64 that is 60 of its 64 KiB.
	partBytes = 45 << 10
)

// Variables is the part of Nomad that the journal is stored in. *nomad.Client implements it.
type Variables interface {
	VariablePaths(ctx context.Context, namespace, prefix string) ([]string, error)
	ReadVariable(ctx context.Context, v nomad.Variable) (value string, index uint64, err error)
	WriteVariable(ctx context.Context, v nomad.Variable, value string, index uint64) (uint64, error)
	DeleteVariable(ctx context.Context, v nomad.Variable, index uint64) error
}

// page is some entries, compressed together. One that is too large for a variable has further parts, at its
// path followed by "~1", "~2" and so on. The first part is written last and deleted first, so a page whose
// first part exists is whole.
type page struct {
	path string
	// indexes has the Raft index of each part.
	indexes []uint64
	data    []byte
	count   int
}

// part is the text of a variable. Only the first part of a page has Parts and Count.
type part struct {
	Version int    `json:"version"`
	Parts   int    `json:"parts,omitempty"`
	Count   int    `json:"count,omitempty"`
	Data    []byte `json:"data"`
}

func partPath(path string, number int) string {
	if number == 0 {
		return path
	}
	return fmt.Sprint(path, "~", number)
}

// A gzip.Writer takes most of a megabyte to set up.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// compress joins entries, which are lines of JSON.
func compress(entries [][]byte) []byte {
	var data bytes.Buffer
	w := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(&data)
	// A buffer takes every write.
	_, _ = w.Write(bytes.Join(entries, []byte("\n")))
	_ = w.Close()
	return data.Bytes()
}

func (p *page) entries() ([][]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(p.data))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	entries := bytes.Split(text, []byte("\n"))
	if len(entries) != p.count || slices.ContainsFunc(entries, func(entry []byte) bool { return !json.Valid(entry) }) {
		return nil, fmt.Errorf("it should have %d entries of JSON", p.count)
	}
	return entries, nil
}

// pageStore keeps the pages of one outbox for one term. Their paths sort in the order of writing, and end with
// the term, so that no two leaders write to one path.
type pageStore struct {
	variables         Variables
	namespace, prefix string
	term              string
	lastNumber        uint64
}

func newPageStore(variables Variables, namespace, name string) *pageStore {
	return &pageStore{variables: variables, namespace: namespace, prefix: pathPrefix + name + "/", term: rand.Text()[:8]}
}

func (s *pageStore) variable(path string) nomad.Variable {
	return nomad.Variable{Namespace: s.namespace, Path: path, Item: variableItem}
}

func (s *pageStore) newPath() string {
	s.lastNumber++
	return fmt.Sprintf("%s%012d-%s", s.prefix, s.lastNumber, s.term)
}

func (s *pageStore) wroteInThisTerm(path string) bool { return strings.Contains(path, "-"+s.term) }

// list returns the paths of all parts, in order.
func (s *pageStore) list(ctx context.Context) ([]string, error) {
	paths, err := s.variables.VariablePaths(ctx, s.namespace, s.prefix)
	slices.Sort(paths)
	for _, path := range paths {
		digits, _, _ := strings.Cut(strings.TrimPrefix(path, s.prefix), "-")
		if number, err := strconv.ParseUint(digits, 10, 39); err == nil {
			s.lastNumber = max(s.lastNumber, number)
		}
	}
	return paths, err
}

// write stores a page, and sets its indexes. index is that of the page of one part that it replaces, or 0.
func (s *pageStore) write(ctx context.Context, p *page, index uint64) (err error) {
	chunks := slices.Collect(slices.Chunk(p.data, partBytes))
	p.indexes = make([]uint64, len(chunks))
	for i, chunk := range slices.Backward(chunks) {
		stored := part{Version: formatVersion, Data: chunk}
		if i == 0 {
			stored.Parts, stored.Count = len(chunks), p.count
		}
		if p.indexes[i], err = s.variables.WriteVariable(ctx, s.variable(partPath(p.path, i)), string(encode(stored)), index); err != nil {
			return err
		}
	}
	return nil
}

// errUnreadable is wrapped by the error about a page that is damaged, or in the format of a later release.
var errUnreadable = errors.New("can't be read")

// read returns nil for a page that is gone, or is being deleted.
func (s *pageStore) read(ctx context.Context, path string) (*page, error) {
	p := &page{path: path}
	for i, parts := 0, 1; i < parts; i++ {
		text, index, err := s.variables.ReadVariable(ctx, s.variable(partPath(path, i)))
		if err != nil || index == 0 {
			return nil, err
		}
		var stored part
		if err := decodeVersioned(text, &stored); err != nil {
			return nil, fmt.Errorf("the variable %s %w: %w", path, errUnreadable, err)
		}
		if i == 0 {
			parts, p.count = stored.Parts, stored.Count
		}
		p.indexes, p.data = append(p.indexes, index), append(p.data, stored.Data...)
	}
	if _, err := p.entries(); err != nil {
		return nil, fmt.Errorf("the variable %s %w: %w", path, errUnreadable, err)
	}
	return p, nil
}

// remove deletes a page. If a late write has changed it, it stays for the next listing to find.
func (s *pageStore) remove(ctx context.Context, p *page) error {
	for i, index := range p.indexes {
		err := s.variables.DeleteVariable(ctx, s.variable(partPath(p.path, i)), index)
		if errors.Is(err, nomad.ErrConflict) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// removeLeftover deletes a variable whatever it holds.
func (s *pageStore) removeLeftover(ctx context.Context, path string) error {
	_, index, err := s.variables.ReadVariable(ctx, s.variable(path))
	if err != nil || index == 0 {
		return err
	}
	return s.remove(ctx, &page{path: path, indexes: []uint64{index}})
}

// encode returns one line of JSON.
func encode(value any) []byte {
	text, _ := json.Marshal(value) // Strings, finite numbers and times of this era always encode.
	return text
}

var errNewerFormat = errors.New("its format is that of a later release")

func decodeVersioned(text string, target any) error {
	var head struct {
		Version int `json:"version"`
	}
	switch err := json.Unmarshal([]byte(text), &head); {
	case err != nil:
		return err
	case head.Version > formatVersion:
		return errNewerFormat
	case head.Version < 1:
		return errors.New("it has no version")
	}
	return json.Unmarshal([]byte(text), target)
}
