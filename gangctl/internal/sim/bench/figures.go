package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
)

// figure is one result of a suite.
type figure struct {
	// name is unique within the suite.
	name          string
	value         float64
	lowerIsBetter bool
	// noise is the fraction by which the value may differ between runs of the same code. It is 0 for
	// all but time and memory, since everything else follows from the seeds.
	noise float64
}

// rounded is the value as it is recorded and compared.
func (f figure) rounded() float64 { return math.Round(f.value*1e4) / 1e4 }

// comparison has one line for each figure of a suite that is not as it was recorded.
type comparison struct {
	// failures has the figures that got worse, and those that are only measured or only recorded.
	failures     []string
	improvements []string
}

// compare holds a suite's figures against the recorded values, which are by name.
func compare(measured []figure, recorded map[string]float64) comparison {
	var result comparison
	unmeasured := maps.Clone(recorded)
	for _, f := range measured {
		was, isRecorded := recorded[f.name]
		delete(unmeasured, f.name)
		gain, margin := f.rounded()-was, f.noise*math.Abs(was)
		if f.lowerIsBetter {
			gain = -gain
		}
		change := fmt.Sprintf("%s: %g, was %g", f.name, f.rounded(), was)
		switch {
		case !isRecorded:
			result.failures = append(result.failures, f.name+": measured, but not recorded")
		case gain < -margin || math.IsNaN(gain):
			result.failures = append(result.failures, change)
		case gain > margin:
			result.improvements = append(result.improvements, change)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unmeasured)) {
		result.failures = append(result.failures, name+": recorded, but not measured")
	}
	return result
}

// recording has the values that a run must not fall behind, by suite and then by figure.
type recording map[string]map[string]float64

func readRecording(path string) (recording, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the recorded figures: %w", err)
	}
	r := recording{}
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("read the recorded figures in %s: %w", path, err)
	}
	return r, nil
}

// replace makes the measured figures the only ones of their suite.
func (r recording) replace(suite string, measured []figure) {
	r[suite] = map[string]float64{}
	for _, f := range measured {
		r[suite][f.name] = f.rounded()
	}
}

func (r recording) write(path string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return fmt.Errorf("encode the figures: %w", err)
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}
