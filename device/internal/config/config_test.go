package config

import (
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/internal/gpu/simulated"
	"caravan/plugin/schema/schematest"
)

func parse(t *testing.T, text string) (Config, error) {
	data, err := schematest.Encode(Schema(), text)
	require.NoError(t, err)
	return Parse(data)
}

func TestNothingIsSimulatedUnasked(t *testing.T) {
	c, err := parse(t, "")
	require.NoError(t, err)
	require.Nil(t, c.Machine)
	require.Equal(t, 1, c.SliceMilli)
	require.EqualValues(t, 1024, c.ForeignLimitMiB)

	c, err = parse(t, "foreign_memory_limit = \"off\"\nsimulate {\ncount = 2\nmemory = \"46068 MiB\"\n}")
	require.NoError(t, err)
	require.Equal(t, &simulated.Machine{Count: 2, Model: "H100", MemoryMiB: 46068, ComputeMode: "default"}, c.Machine)
	require.Zero(t, c.ForeignLimitMiB)
}

func TestEveryProblemIsReported(t *testing.T) {
	_, err := parse(t, `
		slice_milli          = 7
		slice_change_delay   = "-1s"
		poll_interval        = "0s"
		ignored_gpu_ids      = ["3"]
		ignored_xids         = [0]
		foreign_memory_limit = "none"
		state_dir            = "state"
		dev_root             = ""
		nvml_library         = "/lib/x.so"
		simulate {
			count        = 1000000
			memory       = "80"
			model        = "a\nb"
			nvlink_group = -1
			nvlink_domain = "a\tb"
			driver_version = "new"
			compute_capability = "9"
			reserved_memory = "some"
			compute_mode = "exclusive"
		}`)
	for _, want := range []string{
		"config.slice_milli: 7 is not 1, 10 or 50", "config.slice_change_delay: -1s", "config.poll_interval: 0s",
		`config.ignored_gpu_ids: "3" is not a GPU's UUID`, "config.ignored_xids: 0", `config.foreign_memory_limit: "none"`,
		"config.state_dir", "config.dev_root", "config.nvml_library", "config.simulate.count: 1000000 is not between 0 and 64",
		`config.simulate.memory: "80" is not a size`, "config.simulate.model", "config.simulate.nvlink_group",
		"config.simulate.nvlink_domain", `config.simulate.driver_version: "new" is not a version`,
		`config.simulate.compute_capability: "9"`, `config.simulate.reserved_memory: "some" is not a size`,
		`config.simulate.compute_mode: "exclusive" is not "default", "exclusive_process" or "prohibited"`,
	} {
		require.ErrorContains(t, err, want)
	}
	_, err = parse(t, "simulate {\ncount = 1\nreserved_memory = \"80GiB\"\n}")
	require.ErrorContains(t, err, "config.simulate.reserved_memory: 81920 MiB leave nothing of the GPU's 81920")
}
