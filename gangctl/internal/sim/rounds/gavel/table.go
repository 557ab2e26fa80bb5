// Package gavel reads the traces and throughput tables of Gavel (Narayanan et al., OSDI 2020),
// and generates jobs as its experiments do.
package gavel

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/internal/suggest"
)

// spreadSuffix marks a model's throughputs for a job that is spread over servers.
const spreadSuffix = "_unconsolidated"

// Table holds measured throughputs, in steps a second.
type Table struct {
	// speeds goes from job type to model to GPU count.
	speeds map[string]map[string]map[int]float64
	models map[string]bool
}

// Speed is a job's throughput on one model. It is 0 where the job can't run.
type Speed struct {
	// Together applies when all the GPUs are in one server.
	Together float64
	// Spread applies when the GPUs lie on several servers. It is never above Together.
	Spread float64
	// Scaled says that the table lacks this GPU count.
	Scaled bool
}

// JobTypes returns the job types, sorted.
func (t *Table) JobTypes() []string { return slices.Sorted(maps.Keys(t.speeds)) }

// Model returns the table's spelling of a GPU model, whose case doesn't matter.
func (t *Table) Model(name string) (string, error) {
	if t.models[name] {
		return name, nil
	}
	known := slices.Sorted(maps.Keys(t.models))
	if i := slices.IndexFunc(known, func(m string) bool { return strings.EqualFold(m, name) }); i >= 0 {
		return known[i], nil
	}
	return "", fmt.Errorf("GPU model %q is not in the throughput table; the nearest is %q", name, suggest.Nearest(name, known))
}

// CheckJobType fails if the table lacks a job type, and names the nearest one.
func (t *Table) CheckJobType(name string) error {
	if t.speeds[name] != nil {
		return nil
	}
	return fmt.Errorf("job type %q is not in the throughput table; the nearest is %q", name, suggest.Nearest(name, t.JobTypes()))
}

// Speed looks a job up. A GPU count that the table lacks is scaled in proportion from the
// nearest that it has, the smaller of two that are equally near.
func (t *Table) Speed(jobType string, gpus int, model string) Speed {
	counts := t.speeds[jobType][model]
	if len(counts) == 0 {
		return Speed{}
	}
	nearest := gpus
	if _, ok := counts[gpus]; !ok {
		nearest = slices.MinFunc(slices.Sorted(maps.Keys(counts)), func(a, b int) int {
			return max(a-gpus, gpus-a) - max(b-gpus, gpus-b)
		})
	}
	scale := float64(gpus) / float64(nearest)
	s := Speed{Together: counts[nearest] * scale, Scaled: nearest != gpus}
	s.Spread = s.Together
	if spread, ok := t.speeds[jobType][model+spreadSuffix][nearest]; ok {
		s.Spread = min(spread*scale, s.Together)
	}
	return s
}

func (t *Table) set(jobType, model string, gpus int, speed float64) error {
	if t.speeds[jobType] == nil {
		t.speeds[jobType] = map[string]map[int]float64{}
	}
	if t.speeds[jobType][model] == nil {
		t.speeds[jobType][model] = map[int]float64{}
	}
	if old, ok := t.speeds[jobType][model][gpus]; ok && old != speed {
		return fmt.Errorf("given twice, as %g and %g", old, speed)
	}
	t.speeds[jobType][model][gpus] = speed
	if !strings.HasSuffix(model, spreadSuffix) {
		t.models[model] = true
	}
	return nil
}
