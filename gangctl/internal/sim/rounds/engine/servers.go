package engine

import (
	"fmt"
	"slices"

	"caravan/internal/placement"
)

// bookedGPUs is a job's GPUs, with an entry for each server.
type bookedGPUs []placement.Choice

func (s bookedGPUs) spread() bool { return len(s) > 1 }

// servers gives jobs their GPUs, through the placement code that the controller uses.
type servers struct {
	models []Model
	// pools has a cluster for each model, since the allocation policy has chosen the model.
	pools []pool
	// whole has the most shares of whole GPUs that a task can have. Every task uses a part of this slice.
	whole []int
}

type pool struct {
	*placement.Cluster
	servers int
}

// newServers tells the placement policy the sizes of all jobs, as FGD expects.
func newServers(cfg Config, jobs []Job) (*servers, error) {
	s := &servers{models: cfg.Models, whole: slices.Repeat([]int{placement.Whole}, placement.MaxGPUs)}
	for _, m := range cfg.Models {
		var workload placement.Workload
		for _, job := range jobs {
			workload.Add(s.task(min(job.GPUs, m.PerServer)), 1)
		}
		placer, err := placement.New(placement.Config{Policy: cfg.Placement, Workload: &workload, Fixed: true, Seed: cfg.Seed})
		if err != nil {
			return nil, err
		}
		var nodes []placement.Node
		for gpus := range slices.Chunk(slices.Repeat([]placement.GPU{{Model: m.Name}}, m.GPUs), m.PerServer) {
			nodes = append(nodes, placement.Node{CPU: 1, Memory: 1, GPUs: gpus})
		}
		s.pools = append(s.pools, pool{placer.NewCluster(nodes), len(nodes)})
	}
	return s, nil
}

func (s *servers) task(gpus int) placement.Task { return placement.Task{Shares: s.whole[:gpus]} }

// place books GPUs for the round's jobs. One that stays on its model keeps its GPUs; the others are
// placed largest first. Then a spread job moves if it would now be faster on one server.
func (s *servers) place(active []*activeJob) error {
	var moving, spread []*activeJob
	for _, t := range active {
		t.moved = t.model != t.lastModel
		switch {
		case t.moved:
			s.release(t)
			if t.model != idle {
				moving = append(moving, t)
			}
		case t.booked.spread() && t.GPUs <= s.models[t.model].PerServer && t.SpreadSpeed[t.model] < t.Speed[t.model]:
			spread = append(spread, t)
		}
	}
	slices.SortStableFunc(moving, func(a, b *activeJob) int { return b.GPUs - a.GPUs })
	for _, t := range moving {
		if err := s.bookGPUs(t); err != nil {
			return err
		}
	}
	for _, t := range spread {
		s.moveToOneServer(t)
	}
	return nil
}

// bookGPUs puts a job on as few servers as it can.
func (s *servers) bookGPUs(t *activeJob) error {
	p := s.pools[t.model]
	for left := t.GPUs; left > 0; {
		gpus := min(left, s.models[t.model].PerServer)
		choice, ok := p.Place(placement.Request{Task: s.task(gpus)})
		if !ok {
			gpus = p.mostFree()
			if gpus > 0 {
				choice, ok = p.Place(placement.Request{Task: s.task(gpus)})
			}
		}
		if !ok {
			return fmt.Errorf("job %d was allocated more GPUs of model %s than are free", t.row, s.models[t.model].Name)
		}
		p.Book(choice)
		t.booked, left = append(t.booked, choice), left-gpus
	}
	return nil
}

func (p pool) mostFree() int {
	most := 0
	for server := range p.servers {
		most = max(most, p.Free(server).Untouched)
	}
	return most
}

// moveToOneServer leaves a job where it is if no server has room for all of it.
func (s *servers) moveToOneServer(t *activeJob) {
	p := s.pools[t.model]
	for _, choice := range t.booked {
		p.Release(choice)
	}
	if choice, ok := p.Place(placement.Request{Task: s.task(t.GPUs)}); ok {
		t.booked, t.moved = bookedGPUs{choice}, true
	}
	for _, choice := range t.booked {
		p.Book(choice)
	}
}

// release frees the GPUs that a job had in its last round.
func (s *servers) release(t *activeJob) {
	for _, choice := range t.booked {
		s.pools[t.lastModel].Release(choice)
	}
	t.booked = t.booked[:0]
}
