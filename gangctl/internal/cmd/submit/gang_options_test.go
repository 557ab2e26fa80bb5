package submit

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
)

// arrayWith returns the request for an array with some further flags.
func arrayWith(t *testing.T, args ...string) *request {
	flags := flag.NewFlagSet("submit", flag.ContinueOnError)
	o := newOptions(flags)
	require.NoError(t, flags.Parse(append(args, "-n=2")))
	return &request{options: *o}
}

func TestEachDeclaredFlagWritesItsKey(t *testing.T) {
	for _, option := range jobspec.AllOptions() {
		if option.Flag != "" {
			value := jobtest.Example(option)
			assert.Equal(t, map[string]string{option.Key: value, "gang_mode": "independent"}, arrayWith(t, "-"+option.Flag+"="+value).meta())
		}
	}
}

func TestAListAddsUpAndTheLastOfOtherFlagsCounts(t *testing.T) {
	r := arrayWith(t, "-after-any=a, b", "-after-any=c", "-exclusive", "-exclusive=false", "-retries=1", "-retries=+2")
	assert.Equal(t, gangOptions{"gang_after_any": "a,b,c", "gang_max_restarts": "2"}, r.gangOptions)
	assert.Equal(t, gangOptions{"gang_max_restarts": "2"}, r.withoutDependencies().gangOptions)
	assert.Contains(t, r.gangOptions, "gang_after_any")
}
