package main

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFigureFailsOnlyIfItGetsWorse(t *testing.T) {
	for _, test := range []struct {
		name           string
		measured       figure
		failed, better bool
	}{
		{name: "the same", measured: figure{value: 90}},
		{name: "the same but for rounding", measured: figure{value: 89.99996}},
		{name: "less allocated", measured: figure{value: 89.9999}, failed: true},
		{name: "more allocated", measured: figure{value: 90.0001}, better: true},
		{name: "a longer wait", measured: figure{value: 90.0001, lowerIsBetter: true}, failed: true},
		{name: "a shorter wait", measured: figure{value: 89.9999, lowerIsBetter: true}, better: true},
		{name: "slower within the noise", measured: figure{value: 98, lowerIsBetter: true, noise: 0.1}},
		{name: "faster within the noise", measured: figure{value: 82, lowerIsBetter: true, noise: 0.1}},
		{name: "slower beyond the noise", measured: figure{value: 100, lowerIsBetter: true, noise: 0.1}, failed: true},
		{name: "no number", measured: figure{value: math.NaN()}, failed: true},
	} {
		test.measured.name = "figure"
		result := compare([]figure{test.measured}, map[string]float64{"figure": 90})
		assert.Equal(t, test.failed, len(result.failures) > 0, test.name)
		assert.Equal(t, test.better, len(result.improvements) > 0, test.name)
	}
}

func TestAFigureThatAppearsOrVanishesFails(t *testing.T) {
	result := compare([]figure{{name: "new", value: 1}}, map[string]float64{"old": 1})
	require.Equal(t, []string{"new: measured, but not recorded", "old: recorded, but not measured"}, result.failures)
}

func TestARunIsHeldToWhatWasLastRecordedForItsSuites(t *testing.T) {
	var out strings.Builder
	file := filepath.Join(t.TempDir(), "figures.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"fill": {"allocation": 95}, "replay": {"allocation": 80}}`), 0o600))
	checking := &bench{out: &out, figuresFile: file, seeds: recordedSeeds}
	recorder := &bench{out: &out, figuresFile: file, seeds: recordedSeeds, record: true}
	measuring := func(name string, allocation float64) suite {
		return suite{name, func() ([]figure, error) { return []figure{{name: "allocation", value: allocation}}, nil }}
	}

	require.NoError(t, checking.runSuites([]suite{measuring("fill", 95)}))
	require.ErrorContains(t, checking.runSuites([]suite{measuring("fill", 94), measuring("replay", 99)}), "-record")
	require.Contains(t, out.String(), "FAILED allocation: 94, was 95")

	require.NoError(t, recorder.runSuites([]suite{measuring("fill", 94)}))
	require.NoError(t, checking.runSuites([]suite{measuring("fill", 94), measuring("replay", 80)}))
	require.Error(t, checking.runSuites([]suite{measuring("replay", 79)}), "recording one suite keeps the others")

	checking.seeds, recorder.seeds = 3, 3
	require.NoError(t, checking.runSuites([]suite{measuring("fill", 90)}))
	require.Contains(t, out.String(), "Not compared")
	require.ErrorContains(t, recorder.runSuites([]suite{measuring("fill", 90)}), "10 seeds")
}
