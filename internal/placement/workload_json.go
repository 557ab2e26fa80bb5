package placement

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
)

const (
	workloadVersion = 1
	// MaxWorkloadBytes bounds the JSON of a workload, which leaves out the rarest shapes to fit.
	MaxWorkloadBytes = 40 << 10
)

type storedWorkload struct {
	Version  int `json:"version"`
	Arrivals int `json:"arrivals"`
	// Models has each distinct list of models once.
	Models [][]string `json:"models"`
	// Shapes has CPU, memory, milli, GPUs, an index into Models, and the weight in thousandths.
	Shapes [][6]int64 `json:"shapes"`
}

// MarshalJSON returns at most MaxWorkloadBytes.
func (w *Workload) MarshalJSON() ([]byte, error) {
	shapes := slices.SortedFunc(slices.Values(w.shapes), heaviestFirst)
	for {
		data, err := json.Marshal(store(shapes, w.arrivals))
		if err != nil || len(data) <= MaxWorkloadBytes {
			return data, err
		}
		shapes = shapes[:len(shapes)*7/8]
	}
}

func store(shapes []weightedShape, arrivals int) storedWorkload {
	stored := storedWorkload{Version: workloadVersion, Arrivals: arrivals}
	lists := map[string]int64{}
	for _, s := range shapes {
		if _, known := lists[s.models]; !known {
			lists[s.models] = int64(len(stored.Models))
			stored.Models = append(stored.Models, s.modelList())
		}
		stored.Shapes = append(stored.Shapes, [6]int64{
			s.cpu, s.memory, int64(s.milli), int64(s.gpus), lists[s.models], int64(math.Round(s.weight * 1000)),
		})
	}
	return stored
}

// UnmarshalJSON leaves the workload as it was if it returns an error.
func (w *Workload) UnmarshalJSON(data []byte) error {
	var stored storedWorkload
	if err := json.Unmarshal(data, &stored); err != nil {
		return fmt.Errorf("read the learned workload: %w", err)
	}
	if stored.Version != workloadVersion {
		return fmt.Errorf("read the learned workload: format %d is unknown to this version", stored.Version)
	}
	if len(stored.Shapes) > maxShapes {
		return fmt.Errorf("read the learned workload: %d shapes, and the most is %d", len(stored.Shapes), maxShapes)
	}
	read := Workload{arrivals: max(stored.Arrivals, 0)}
	for i, row := range stored.Shapes {
		milli, gpus, list, weight := row[2], row[3], row[4], row[5]
		sized := milli == 0 && gpus == 0 || milli > 0 && milli < Whole && gpus == 1 || milli == Whole && gpus > 0 && gpus <= MaxGPUs
		if !sized || slices.Min(row[:]) < 0 || weight == 0 || list >= int64(len(stored.Models)) {
			return fmt.Errorf("read the learned workload: shape %d, %v, is impossible", i+1, row)
		}
		models := strings.Join(stored.Models[list], modelSeparator)
		read.add(shape{cpu: row[0], memory: row[1], milli: int(milli), gpus: int(gpus), models: models}, float64(weight)/1000)
	}
	*w = read
	return nil
}
