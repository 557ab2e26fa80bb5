package act

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
)

func TestAPlanMayFailOnlyForWhatTheVictimsHold(t *testing.T) {
	const pin, claimed = "${node.unique.id} set_contains_any a,b", "CSI volume data has exhausted its available writer claims"
	// Of five nodes, the pins allow two.
	failure := func(filter string) *api.AllocationMetric {
		m := &api.AllocationMetric{NodesEvaluated: 5, NodesFiltered: 3, ConstraintFiltered: map[string]int{pin: 3}}
		if filter != "" {
			m.NodesFiltered, m.ConstraintFiltered[filter] = 4, 1
		}
		return m
	}
	room, volume := &freed{}, &freed{volumes: []string{"data"}}
	assert.True(t, room.explains(failure(""), 2))
	assert.True(t, room.explains(failure("distinct_hosts"), 2))
	assert.False(t, room.explains(failure("missing drivers"), 2))
	assert.False(t, room.explains(failure(claimed), 2))
	assert.True(t, volume.explains(failure(claimed), 2))
	assert.False(t, volume.explains(failure("missing CSI Volume data"), 2))
	assert.False(t, room.explains(&api.AllocationMetric{QuotaExhausted: []string{"memory"}}, 2))
}
