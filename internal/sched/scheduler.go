package sched

import (
	"encoding/json"

	"caravan/internal/placement"
)

// Scheduler is a config and a placement policy with what it has learned. It is not safe for
// concurrent use.
type Scheduler struct {
	config Config
	placer *placement.Placer
	cache  cache
}

// New returns a scheduler that has learned nothing.
func New(config Config) (*Scheduler, error) {
	placer, err := newPlacer(config, nil)
	if err != nil {
		return nil, err
	}
	return NewWithPlacer(config, placer)
}

// NewWithPlacer is New for a caller who sets the policy up. Config.Policy and Seed are not used.
func NewWithPlacer(config Config, placer *placement.Placer) (*Scheduler, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	return &Scheduler{config: config, placer: placer}, nil
}

func newPlacer(config Config, workload *placement.Workload) (*placement.Placer, error) {
	return placement.New(placement.Config{Policy: config.Policy, Seed: uint64(config.Seed), Workload: workload, Prior: true})
}

// Clone returns a scheduler that decides as this one does now, and shares nothing with it that can
// change. Several goroutines may call Clone at once, as long as none calls another method.
func (s *Scheduler) Clone() *Scheduler {
	return &Scheduler{config: s.config, placer: s.placer.Clone(), cache: cache{cluster: s.cache.cluster}}
}

// Reconfigure changes the config and keeps the learned workload. After an error nothing has changed.
func (s *Scheduler) Reconfigure(config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	return s.replace(config, s.placer.Workload())
}

func (s *Scheduler) replace(config Config, workload *placement.Workload) error {
	placer, err := newPlacer(config, workload)
	if err == nil {
		*s = Scheduler{config: config, placer: placer}
	}
	return err
}

// Policy returns the name of the placement policy.
func (s *Scheduler) Policy() string { return s.placer.Policy() }

// Observe teaches the policy that a gang has arrived. Call it once for each new gang.
func (s *Scheduler) Observe(g *Gang) {
	for _, group := range g.Groups {
		if len(group.Variants) == 0 {
			s.placer.Observe(taskOf(group.Resources, nil), group.Count)
		}
		for _, variant := range group.Variants {
			s.placer.Observe(taskOf(group.Resources, variant.Shares), ceilDiv(group.Count, len(group.Variants)))
		}
	}
}

// SaveWorkload returns what the policy has learned, in at most placement.MaxWorkloadBytes.
func (s *Scheduler) SaveWorkload() ([]byte, error) { return json.Marshal(s.placer.Workload()) }

// LoadWorkload replaces what the policy has learned by what SaveWorkload returned.
func (s *Scheduler) LoadWorkload(data []byte) error {
	var workload placement.Workload
	if err := workload.UnmarshalJSON(data); err != nil {
		return err
	}
	return s.replace(s.config, &workload)
}

// FragmentationReport is how much of the free GPU room the learned workload can't use.
type FragmentationReport struct {
	Cluster placement.Fragmentation
	// Nodes is by node index.
	Nodes []placement.Fragmentation
}

// Fragmentation reports on the room that is free in a snapshot.
func (s *Scheduler) Fragmentation(snapshot *Snapshot) FragmentationReport {
	cluster := s.newCycle(snapshot).free.policyCluster()
	report := FragmentationReport{Cluster: cluster.Fragmentation()}
	for node := range snapshot.Nodes {
		report.Nodes = append(report.Nodes, cluster.NodeFragmentation(node))
	}
	return report
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
