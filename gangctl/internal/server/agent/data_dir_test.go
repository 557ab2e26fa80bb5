package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDefaultDataDir(t *testing.T) {
	env := map[string]string{"NOMAD_ALLOC_DIR": "/alloc", "STATE_DIRECTORY": "/unit:/other", "XDG_STATE_HOME": "/state", "HOME": "/home/ann"}
	choose := func(isRoot bool) (string, error) {
		return defaultDataDir(func(key string) string { return env[key] }, isRoot, clusterName("https://nomad:4646", "ops"))
	}
	for _, step := range []struct {
		isRoot        bool
		want, thenOff string
	}{
		{true, "/alloc/data/caravan", "NOMAD_ALLOC_DIR"},
		{true, "/unit", "STATE_DIRECTORY"},
		{true, "/state/caravan/nomad_4646_ops", "XDG_STATE_HOME"},
		{true, "/var/lib/caravan/nomad_4646_ops", ""},
		{false, "/home/ann/.local/state/caravan/nomad_4646_ops", "HOME"},
	} {
		dir, err := choose(step.isRoot)
		require.NoError(t, err)
		assert.Equal(t, step.want, dir)
		delete(env, step.thenOff)
	}
	_, err := choose(false)
	assert.ErrorContains(t, err, "no home folder")
}
