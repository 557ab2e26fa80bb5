package record

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
)

func TestTheLargestArrayFitsAVariableWithItsTasks(t *testing.T) {
	const size, variableBytes = jobspec.MaxIndependent, 64 << 10
	r := &Record{Phase: Split, DerivedJobs: &DerivedJobs{}}
	for code := 1; r.HasRoomForTasks(size); code++ {
		fitting := r.Clone()
		for _, set := range []*BitSet{&fitting.Tasks.Cancelled, &fitting.Tasks.Paused, &fitting.DerivedJobs.Succeeded, &fitting.DerivedJobs.Failed} {
			set.Add(size - 1)
		}
		for further := range 256 {
			fitting.DerivedJobs.ExitCodes.Add(size-1-further, further, fitting.ExitCodesSize(size))
			fitting.AddChange(Change{Time: time.Now(), Action: ActionCancel, Detail: strings.Repeat("1", 200)})
		}
		text, err := json.Marshal(fitting)
		require.NoError(t, err)
		assert.Less(t, len(text), variableBytes-4000)
		require.Less(t, code, 16, "it has room whatever its exit codes")
		r.DerivedJobs.ExitCodes.Add(code, code, r.ExitCodesSize(size))
	}
}

func TestAnOlderControllerIsKeptOffOnlyWhileTasksMatter(t *testing.T) {
	r := &Record{Phase: Split, DerivedJobs: &DerivedJobs{}}
	r.Tasks.Paused.Add(20)
	assert.Equal(t, 5, r.oldestVersion())
	r.Tasks.Paused.Remove(20)
	assert.Equal(t, 1, r.oldestVersion())
	assert.Equal(t, 5, (&Record{Phase: Done, Later: &LaterTask{}}).oldestVersion())
}
