package record

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

const (
	jobsPrefix    = "caravan/jobs/"
	damagedPrefix = "caravan/damaged/"
	variableItem  = "json"
)

// Store reads and writes the variables under "caravan/" in one namespace. Every write is checked
// against what was last read, so a controller that is out of date changes nothing.
type Store struct {
	client    *nomad.Client
	namespace string
}

// NewStore returns the store in a namespace.
func NewStore(client *nomad.Client, namespace string) *Store {
	return &Store{client: client, namespace: namespace}
}

func (s *Store) variable(path string) nomad.Variable {
	return nomad.Variable{Namespace: s.namespace, Path: path, Item: variableItem}
}

// keyHash stands for a job in a path, which can't hold every job ID.
func keyHash(key jobspec.Key) string {
	sum := sha256.Sum256([]byte(key.Namespace + "\x00" + key.ID))
	return hex.EncodeToString(sum[:12])
}

// Unreadable is a stored record that can't be decoded. Its job must be left alone.
type Unreadable struct {
	Path string
	Err  error
}

func (u *Unreadable) Error() string { return fmt.Sprintf("read the record %s: %v", u.Path, u.Err) }

func (u *Unreadable) Unwrap() error { return u.Err }

// Path is where a job's record is stored.
func Path(key jobspec.Key) string { return jobsPrefix + keyHash(key) }

// LoadAllExcept returns every record whose path isn't in skipped. Those that it couldn't decode are returned separately.
func (s *Store) LoadAllExcept(ctx context.Context, skipped map[string]bool) ([]*Record, []*Unreadable, error) {
	paths, err := s.client.VariablePaths(ctx, s.namespace, jobsPrefix)
	if err != nil {
		return nil, nil, err
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return skipped[path] })
	type loaded struct {
		record     *Record
		unreadable *Unreadable
	}
	all, err := nomad.Each(ctx, paths, func(ctx context.Context, path string) (l loaded, err error) {
		l.record, l.unreadable, err = s.load(ctx, path)
		return l, err
	})
	var records []*Record
	var unreadable []*Unreadable
	for _, l := range all {
		if l.unreadable != nil {
			unreadable = append(unreadable, l.unreadable)
		} else if l.record != nil {
			records = append(records, l.record)
		}
	}
	return records, unreadable, err
}

// Load returns nil for a job without a record.
func (s *Store) Load(ctx context.Context, key jobspec.Key) (*Record, error) {
	r, unreadable, err := s.load(ctx, Path(key))
	if unreadable != nil {
		return nil, unreadable
	}
	return r, err
}

func (s *Store) load(ctx context.Context, path string) (*Record, *Unreadable, error) {
	text, index, err := s.client.ReadVariable(ctx, s.variable(path))
	if err != nil || index == 0 {
		return nil, nil, err
	}
	r, problem := Decode(text)
	if problem == nil {
		r.Index = index
		return r, nil, nil
	}
	return nil, &Unreadable{Path: path, Err: problem}, nil
}

// Save stores a record, and returns it as it is now stored, with its new Index. It doesn't change r.
func (s *Store) Save(ctx context.Context, r *Record) (*Record, error) {
	stored := *r
	stored.Version = r.oldestVersion()
	if err := s.write(ctx, Path(r.Key()), &stored, &stored.Index); err != nil {
		return nil, err
	}
	return &stored, nil
}

// Fence makes sure that no earlier Save of a job's record can still arrive, by moving the variable's index on.
// Nomad does that only for a changed text, so a space is added to its end, or taken off.
func (s *Store) Fence(ctx context.Context, key jobspec.Key) error {
	variable := s.variable(Path(key))
	text, index, err := s.client.ReadVariable(ctx, variable)
	if err != nil || index == 0 {
		return err
	}
	changed, hadSpace := strings.CutSuffix(text, " ")
	if !hadSpace {
		changed += " "
	}
	_, err = s.client.WriteVariable(ctx, variable, changed, index)
	return err
}

// Delete removes a stored record.
func (s *Store) Delete(ctx context.Context, r *Record) error {
	return s.client.DeleteVariable(ctx, s.variable(Path(r.Key())), r.Index)
}

func (s *Store) write(ctx context.Context, path string, value any, index *uint64) error {
	text, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode %s: %w", path, err)
	}
	written, err := s.client.WriteVariable(ctx, s.variable(path), string(text), *index)
	if err == nil {
		*index = written
	}
	return err
}

// read decodes a variable into value, and returns its index. If nothing is stored, it leaves value alone and returns 0.
func (s *Store) read(ctx context.Context, path string, newestVersion int, value any) (uint64, error) {
	text, index, err := s.client.ReadVariable(ctx, s.variable(path))
	if err != nil || index == 0 {
		return 0, err
	}
	if err := decode(text, newestVersion, value); err != nil {
		return index, &Unreadable{Path: path, Err: err}
	}
	return index, nil
}
