package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"caravan/internal/placement"
)

const (
	workloadPath    = "caravan/workload"
	workloadVersion = 1
)

// Workload is what the placement policy has learned, from the jobs up to the Raft index Seen.
type Workload struct {
	Version int             `json:"version"`
	Seen    uint64          `json:"seen"`
	Learned json.RawMessage `json:"learned"`
}

// LoadWorkload loads the workload. It is empty if it was never stored, or if the error is an *Unreadable.
func (s *Store) LoadWorkload(ctx context.Context) (Workload, error) {
	var workload Workload
	if _, err := s.read(ctx, workloadPath, workloadVersion, &workload); err != nil {
		return Workload{}, err
	}
	return workload, nil
}

// SaveWorkload is like SaveUsage. The workload always fits one variable, since the policy bounds its size.
func (s *Store) SaveWorkload(ctx context.Context, workload Workload) (keptAt string, err error) {
	text, index, err := s.client.ReadVariable(ctx, s.variable(workloadPath))
	if err != nil {
		return "", err
	}
	var before Workload
	problem := decode(text, workloadVersion, &before)
	switch {
	case errors.Is(problem, ErrNewer), versionOf(before.Learned) > versionOf(workload.Learned):
		return "", &Unreadable{Path: workloadPath, Err: fmt.Errorf("its format is unknown to this controller; %w", ErrNewer)}
	case index != 0 && (problem != nil || new(placement.Workload).UnmarshalJSON(before.Learned) != nil):
		if keptAt, err = s.keepDamaged(ctx, workloadPath, index); err != nil {
			return "", err
		}
	}
	workload.Version = workloadVersion
	return keptAt, s.write(ctx, workloadPath, workload, &index)
}

// versionOf returns the version in a JSON text, or 0 if it has none.
func versionOf(text []byte) int {
	var head struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(text, &head) != nil {
		return 0
	}
	return head.Version
}
