package jobspec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
)

func TestASubmittedJobKeepsFieldsThatTheAPILacks(t *testing.T) {
	job, err := jobspec.ReadSubmitted([]byte(`{"id": "j", "Future": 9007199254740993, "constraints": [{"ltarget": "a", "Weight": 1}],
		"taskgroups": [{"name": "g", "tasks": [{"name": "t", "future": {"x": true}, "env": {"a": "1", "A": "2"}}]}]}`))
	require.NoError(t, err)
	held, err := job.Held(nil)
	require.NoError(t, err)
	for _, kept := range []string{`"Future":9007199254740993`, `"future":{"x":true}`, `"Weight":1`, `"Env":{"A":"2","a":"1"}`} {
		assert.Contains(t, string(held.Raw), kept)
	}
	// Nomad would let a field in another case replace the constraints with the hold.
	assert.NotContains(t, string(held.Raw), `"constraints"`)
	assert.Equal(t, []string{"a", jobspec.HoldAttribute}, []string{held.Source.Constraints[0].LTarget, held.Source.Constraints[1].LTarget})
}

func TestANullInAListOfBlocksIsNamed(t *testing.T) {
	job, err := jobspec.ReadSubmitted([]byte(`{"ID": "j", "TaskGroups": [{"Tasks": [{"Config": {"args": [null]}, "Templates": [null]}]}]}`))
	require.NoError(t, err)
	_, err = job.Filled()
	assert.ErrorContains(t, err, "the list Templates has a null")
}
