package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const (
	usagePath = "caravan/usage"

	// usageVersion is the format that holds the usage itself. It is written while that fits one variable, so
	// that older programs can read it. pagedUsageVersion is the format that holds a pageList.
	usageVersion      = 1
	pagedUsageVersion = 2
)

// Usage is the GPU time that has been spent, up to At.
type Usage struct {
	Version int       `json:"version"`
	At      time.Time `json:"at"`
	// Recent is the decayed GPU time by queue, as sched.Snapshot.Usage has it.
	Recent map[string]float64 `json:"recent"`
	Totals []UsageTotal       `json:"totals"`
}

// UsageTotal is the GPU time that one namespace has spent in one queue since a moment.
type UsageTotal struct {
	Queue          string    `json:"queue"`
	Namespace      string    `json:"namespace"`
	Since          time.Time `json:"since"`
	BookedGPUHours float64   `json:"booked_gpu_hours"`
	// SampledGPUHours is the part of the booked time whose use is known, and UsedGPUHours is that part weighted by the
	// use. An older release counts only the latter.
	SampledGPUHours float64 `json:"sampled_gpu_hours,omitempty"`
	UsedGPUHours    float64 `json:"used_gpu_hours"`
}

// LoadUsage loads the usage. It is empty if it was never stored, or if the error is an *Unreadable.
func (s *Store) LoadUsage(ctx context.Context) (Usage, error) {
	text, index, err := s.client.ReadVariable(ctx, s.variable(usagePath))
	if err != nil || index == 0 {
		return Usage{}, err
	}
	usage, _, err := s.decodeUsage(ctx, text)
	return usage, err
}

// decodeUsage reads the text of the usage's variable, and any pages that it lists. pages is empty if the text
// is the usage itself.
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
	text, index, err := s.client.ReadVariable(ctx, s.variable(usagePath))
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
