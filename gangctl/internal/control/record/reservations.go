package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"caravan/internal/reserve"
)

// ReservationsPath is the one variable that has all advance reservations, so that no two overlapping ones can be
// stored, whichever controllers write.
const ReservationsPath = "caravan/reservations"

const reservationsVersion = 1

// ErrTooManyReservations says that they don't fit their variable.
var ErrTooManyReservations = errors.New("the reservations would be larger than the 63 KiB that Nomad can store: delete one, or name fewer nodes or GPUs")

// Reservations is the operators' advance reservations. It never changes.
type Reservations struct {
	All []reserve.Reservation
	// Index is the Raft index of the variable, or 0 if there is none.
	Index uint64
}

type storedReservations struct {
	Version      int                 `json:"version"`
	Reservations []storedReservation `json:"reservations"`
}

// storedReservation has the fields of reserve.Reservation, under names that a change to the API doesn't change.
type storedReservation struct {
	Name        string           `json:"name"`
	Start       time.Time        `json:"start"`
	End         time.Time        `json:"end"`
	Weekly      bool             `json:"weekly,omitempty"`
	Zone        string           `json:"zone,omitempty"`
	Nodes       []string         `json:"nodes,omitempty"`
	AllNodes    bool             `json:"all_nodes,omitempty"`
	GPUs        int              `json:"gpus,omitempty"`
	GPUModel    string           `json:"gpu_model,omitempty"`
	Picked      map[string][]int `json:"picked,omitempty"`
	Queue       string           `json:"queue,omitempty"`
	Users       []string         `json:"users,omitempty"`
	Maintenance bool             `json:"maintenance,omitempty"`
	AtStart     string           `json:"at_start"`
	Drain       *time.Duration   `json:"drain_ns,omitempty"`
	CreatedBy   string           `json:"created_by,omitempty"`
}

// LoadReservations fails with an *Unreadable if the variable can't be decoded.
func (s *Store) LoadReservations(ctx context.Context) (*Reservations, error) {
	var stored storedReservations
	index, err := s.read(ctx, ReservationsPath, reservationsVersion, &stored)
	if err != nil {
		return nil, err
	}
	loaded := &Reservations{Index: index}
	for _, one := range stored.Reservations {
		r := reserve.Reservation(one)
		if err := r.Validate(); err != nil {
			return nil, &Unreadable{Path: ReservationsPath, Err: fmt.Errorf("reservation %.80q: %w", r.Name, err)}
		}
		loaded.All = append(loaded.All, r)
	}
	return loaded, nil
}

// SaveReservations replaces those that were loaded at an index.
func (s *Store) SaveReservations(ctx context.Context, all []reserve.Reservation, index uint64) (*Reservations, error) {
	stored := storedReservations{Version: reservationsVersion, Reservations: []storedReservation{}}
	for _, r := range all {
		stored.Reservations = append(stored.Reservations, storedReservation(r))
	}
	if text, err := json.Marshal(stored); err == nil && len(text) > pageBytes {
		return nil, ErrTooManyReservations
	}
	if err := s.write(ctx, ReservationsPath, stored, &index); err != nil {
		return nil, err
	}
	return &Reservations{All: all, Index: index}, nil
}
