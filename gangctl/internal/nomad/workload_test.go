package nomad

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/jobspec"
)

func TestOnlyACompactTokenWithAnAllocationIsAWorkloads(t *testing.T) {
	token := func(claims string) string {
		return "head." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".signature"
	}
	whole := token(`{"nomad_namespace":"lab","nomad_job_id":"12","nomad_allocation_id":"a"}`)
	claimed, isWorkload := ClaimedWorkload(whole)
	assert.True(t, isWorkload)
	assert.Equal(t, Workload{Job: jobspec.Key{Namespace: "lab", ID: "12"}, AllocID: "a"}, claimed)
	for _, other := range []string{"", "0a1b2c3d-0000-4000-8000-0123456789ab", token("[]"), token(`{"nomad_node_id":"n"}`), `{"x":"` + whole + `"}`, whole + "\n"} {
		_, isWorkload := ClaimedWorkload(other)
		assert.False(t, isWorkload, other)
	}
}
