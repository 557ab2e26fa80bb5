package record

import (
	"context"
	"encoding/json"
	"time"

	"caravan/gangctl/internal/report"
)

const (
	usagePath    = "caravan/usage"
	workloadPath = "caravan/workload"

	usageVersion    = 1
	workloadVersion = 1
)

// Usage is the GPU time that has been spent, up to At.
type Usage struct {
	Version int       `json:"version"`
	At      time.Time `json:"at"`
	// Recent is sched.Snapshot.Usage.
	Recent map[string]float64 `json:"recent"`
	Totals []report.Usage     `json:"totals"`
}

// Workload is what the placement policy has learned, from the jobs up to the Raft index Seen.
type Workload struct {
	Version int             `json:"version"`
	Seen    uint64          `json:"seen"`
	Learned json.RawMessage `json:"learned"`
}

// Books loads the usage and the workload. Either is empty if it was never stored.
func (s *Store) Books(ctx context.Context) (usage Usage, workload Workload, err error) {
	if _, err = s.read(ctx, usagePath, usageVersion, &usage); err == nil {
		_, err = s.read(ctx, workloadPath, workloadVersion, &workload)
	}
	return usage, workload, err
}

// SaveUsage stores the usage.
func (s *Store) SaveUsage(ctx context.Context, usage Usage) error {
	usage.Version = usageVersion
	return s.overwrite(ctx, usagePath, usage)
}

// SaveWorkload stores the workload.
func (s *Store) SaveWorkload(ctx context.Context, workload Workload) error {
	workload.Version = workloadVersion
	return s.overwrite(ctx, workloadPath, workload)
}

// overwrite is for statistics, where the leader's copy is always the better one.
func (s *Store) overwrite(ctx context.Context, path string, value any) error {
	_, index, err := s.client.Read(ctx, s.variable(path))
	if err != nil {
		return err
	}
	return s.write(ctx, path, value, &index)
}
