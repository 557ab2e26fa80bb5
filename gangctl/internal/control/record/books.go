package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"caravan/internal/placement"
)

const (
	usagePath    = "caravan/usage"
	workloadPath = "caravan/workload"

	// usageVersion is the usage itself. It is written while it fits one variable, so that older
	// programs can read it. pagedUsageVersion is a pageList.
	usageVersion      = 1
	pagedUsageVersion = 2
	workloadVersion   = 1
)

// Usage is the GPU time that has been spent, up to At.
type Usage struct {
	Version int       `json:"version"`
	At      time.Time `json:"at"`
	// Recent is sched.Snapshot.Usage.
	Recent map[string]float64 `json:"recent"`
	Totals []UsageTotal       `json:"totals"`
}

// UsageTotal is the GPU time that one namespace has spent in one queue since a moment.
type UsageTotal struct {
	Queue          string    `json:"queue"`
	Namespace      string    `json:"namespace"`
	Since          time.Time `json:"since"`
	BookedGPUHours float64   `json:"booked_gpu_hours"`
	// UsedGPUHours is the booked time weighted by the GPUs' sampled utilisation.
	UsedGPUHours float64 `json:"used_gpu_hours"`
}

// Workload is what the placement policy has learned, from the jobs up to the Raft index Seen.
type Workload struct {
	Version int             `json:"version"`
	Seen    uint64          `json:"seen"`
	Learned json.RawMessage `json:"learned"`
}

// LoadUsage loads the usage. It is empty if it was never stored, or if the error is an *Unreadable.
func (s *Store) LoadUsage(ctx context.Context) (Usage, error) {
	text, index, err := s.client.Read(ctx, s.variable(usagePath))
	if err != nil || index == 0 {
		return Usage{}, err
	}
	usage, _, err := s.decodeUsage(ctx, text)
	return usage, err
}

// LoadWorkload loads the workload. It is empty if it was never stored, or if the error is an *Unreadable.
func (s *Store) LoadWorkload(ctx context.Context) (Workload, error) {
	var workload Workload
	if _, err := s.read(ctx, workloadPath, workloadVersion, &workload); err != nil {
		return Workload{}, err
	}
	return workload, nil
}

// decodeUsage also returns the list of pages, which is empty if the text is the usage itself.
func (s *Store) decodeUsage(ctx context.Context, text string) (usage Usage, pages pageList, err error) {
	if err := decode(text, pagedUsageVersion, &pages); err != nil {
		return Usage{}, pages, &Unreadable{Path: usagePath, Err: err}
	}
	if pages.Version == pagedUsageVersion {
		if text, err = s.readPages(ctx, usagePath, pages); err != nil {
			return Usage{}, pages, err
		}
	}
	if err := decode(text, usageVersion, &usage); err != nil {
		return Usage{}, pages, &Unreadable{Path: usagePath, Err: err}
	}
	return usage, pages, nil
}

// SaveUsage replaces the stored usage, or fails with ErrNewer. If what is stored is damaged, a copy
// is first made at the path keptAt.
func (s *Store) SaveUsage(ctx context.Context, usage Usage) (keptAt string, err error) {
	text, index, err := s.client.Read(ctx, s.variable(usagePath))
	if err != nil {
		return "", err
	}
	var before pageList
	if index != 0 {
		_, before, err = s.decodeUsage(ctx, text)
	}
	if errors.As(err, new(*Unreadable)) && !errors.Is(err, ErrNewer) {
		keptAt, err = s.keepDamaged(ctx, usagePath, index)
	}
	if err != nil {
		return "", err
	}
	usage.Version = usageVersion
	encoded, err := json.Marshal(usage)
	if err != nil {
		return keptAt, fmt.Errorf("encode %s: %w", usagePath, err)
	}
	if len(encoded) <= pageBytes {
		return keptAt, s.write(ctx, usagePath, usage, &index)
	}
	pages, err := s.writePages(ctx, usagePath, encoded, before)
	if err != nil {
		return keptAt, err
	}
	pages.Version = pagedUsageVersion
	return keptAt, s.write(ctx, usagePath, pages, &index)
}

// SaveWorkload is SaveUsage for the workload, whose size the policy bounds.
func (s *Store) SaveWorkload(ctx context.Context, workload Workload) (keptAt string, err error) {
	text, index, err := s.client.Read(ctx, s.variable(workloadPath))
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

// versionOf returns 0 for a text that names no version.
func versionOf(text []byte) int {
	var head struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(text, &head) != nil {
		return 0
	}
	return head.Version
}

// DamagedCopies returns the paths of the copies that were kept of variables that couldn't be decoded.
func (s *Store) DamagedCopies(ctx context.Context) ([]string, error) {
	return s.client.Paths(ctx, s.namespace, damagedPrefix)
}

// keepDamaged copies a variable, and those below it, to a path that is named after its index.
func (s *Store) keepDamaged(ctx context.Context, path string, index uint64) (keptAt string, err error) {
	keptAt = fmt.Sprintf("%s%s-%d", damagedPrefix, strings.TrimPrefix(path, "caravan/"), index)
	below, err := s.client.Paths(ctx, s.namespace, path+"/")
	if err != nil {
		return "", err
	}
	for _, from := range append(below, path) {
		if err := s.client.CopyVariable(ctx, s.namespace, from, keptAt+strings.TrimPrefix(from, path)); err != nil {
			return "", err
		}
	}
	return keptAt, nil
}
