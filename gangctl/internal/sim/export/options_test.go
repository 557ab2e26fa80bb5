package export

import (
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/sim/trace"
)

// A replay that lacks an option of the scheduler's differs from the cluster, so none is left out by oversight.
func TestAnOptionForTheSchedulerIsExportedOrKnownNotToBe(t *testing.T) {
	withoutColumn := []string{"gang_topology_preferred", "gang_preemptible", "gang_exclusive", "gang_mix_models"}
	for _, option := range jobspec.AllOptions() {
		spec := &api.Job{Version: new(uint64), Meta: map[string]string{option.Key: jobtest.Example(option)}}
		if reflect.ValueOf(jobspec.OptionsOf(spec).Scheduling).IsZero() {
			continue
		}
		var job trace.Job
		addJobspecFields(&job, attempt{}, []*api.Job{spec}, nil)
		assert.Equal(t, slices.Contains(withoutColumn, option.Key), reflect.ValueOf(job).IsZero(),
			"give %s a column in the trace, or else list it in withoutColumn", option.Key)
	}
}
