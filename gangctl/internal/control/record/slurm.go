package record

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"caravan/gangctl/internal/nomad"
)

const (
	// slurmIDsPath has the first job ID that no controller has taken, and slurmSecretPath what the jobs' keys are
	// derived from. The first is made before the second, so a secret without it shows that it has been deleted.
	slurmIDsPath    = "caravan/slurm/ids"
	slurmSecretPath = "caravan/slurm/secret"
	slurmVersion    = 1

	// spareIDs is how many more IDs a controller takes than it needs just now, so that most submissions need no write.
	// The next leader leaves out those that were not used.
	spareIDs    = 100
	secretBytes = 32
)

type storedIDs struct {
	Version int   `json:"version"`
	Next    int64 `json:"next"`
}

type storedSecret struct {
	Version int    `json:"version"`
	Secret  []byte `json:"secret"`
}

// SlurmStore gives out the IDs of Slurm's jobs, and has the secret of their keys. It is safe for concurrent use, and
// any number of them may share the variables.
type SlurmStore struct {
	store  *Store
	secret atomic.Pointer[[]byte]
	// turn guards next and end. The IDs from next until before end are this controller's to give out.
	turn      *semaphore.Weighted
	next, end int64
}

// Slurm returns a store that has read nothing yet.
func (s *Store) Slurm() *SlurmStore { return &SlurmStore{store: s, turn: semaphore.NewWeighted(1)} }

// TakeIDs returns the first of count consecutive IDs. Once it has returned, there is a Secret.
func (s *SlurmStore) TakeIDs(ctx context.Context, count int64) (int64, error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer s.turn.Release(1)
	for s.end-s.next < count {
		// A conflict means that another controller's write has succeeded.
		if err := s.takeRange(ctx, count+spareIDs-(s.end-s.next)); err != nil && !errors.Is(err, nomad.ErrConflict) {
			return 0, err
		}
	}
	if err := s.makeSecret(ctx); err != nil {
		return 0, err
	}
	s.next += count
	return s.next - count, nil
}

func (s *SlurmStore) takeRange(ctx context.Context, count int64) error {
	// This comes first, since another controller may make both variables between the two reads.
	secret, err := s.Secret(ctx)
	if err != nil {
		return err
	}
	var stored storedIDs
	index, err := s.store.read(ctx, slurmIDsPath, slurmVersion, &stored)
	switch {
	case err != nil:
	case index == 0 && secret == nil && s.end == 0:
		stored.Next = 1
	case index == 0:
		err = &Unreadable{Path: slurmIDsPath, Err: errors.New("it has been deleted")}
	case stored.Next < 1 || stored.Next > math.MaxInt64/2:
		err = &Unreadable{Path: slurmIDsPath, Err: fmt.Errorf("%d is no job ID", stored.Next)}
	}
	if errors.As(err, new(*Unreadable)) && !errors.Is(err, ErrNewer) {
		return fmt.Errorf(`%w; an operator must set its item %s to {"version":%d,"next":N}, with an N above all job IDs so far`, err, variableItem, slurmVersion)
	}
	if err != nil {
		return err
	}
	first := max(stored.Next, s.end)
	if err := s.store.write(ctx, slurmIDsPath, storedIDs{Version: slurmVersion, Next: first + count}, &index); err != nil {
		return err
	}
	if first != s.end {
		s.next = first
	}
	s.end = first + count
	return nil
}

// Secret returns nil if no ID has ever been given out. A secret never changes, so it is read only once.
func (s *SlurmStore) Secret(ctx context.Context) ([]byte, error) {
	if known := s.secret.Load(); known != nil {
		return *known, nil
	}
	var stored storedSecret
	index, err := s.store.read(ctx, slurmSecretPath, slurmVersion, &stored)
	if err == nil && index != 0 && len(stored.Secret) != secretBytes {
		err = &Unreadable{Path: slurmSecretPath, Err: fmt.Errorf("its secret has %d bytes, not %d", len(stored.Secret), secretBytes)}
	}
	if errors.As(err, new(*Unreadable)) && !errors.Is(err, ErrNewer) {
		return nil, fmt.Errorf("%w; an operator must restore it, or else delete it, which fails the jobs of sbatch that wait", err)
	}
	if err != nil || index == 0 {
		return nil, err
	}
	s.secret.Store(&stored.Secret)
	return stored.Secret, nil
}

func (s *SlurmStore) makeSecret(ctx context.Context) error {
	for {
		if secret, err := s.Secret(ctx); secret != nil || err != nil {
			return err
		}
		fresh := storedSecret{Version: slurmVersion, Secret: make([]byte, secretBytes)}
		rand.Read(fresh.Secret)
		if err := s.store.write(ctx, slurmSecretPath, fresh, new(uint64)); err != nil && !errors.Is(err, nomad.ErrConflict) {
			return err
		}
	}
}
