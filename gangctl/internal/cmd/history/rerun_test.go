package history

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/report"
)

func TestWhichMembersOfAnEndedArrayHaveSucceeded(t *testing.T) {
	source := jobtest.Held("prepare", jobtest.Group("workers", 3, jobtest.Task("main")))
	source.Meta = map[string]string{"gang_mode": "independent", "gang_array": "1-3", "gang_array_succeeded": "0"}
	ended := &report.Job{State: report.Failed, Parts: &report.Parts{Succeeded: 2}, FailedMembers: []report.FailedMember{{Index: 2}}}
	past := &remote.EndedJob{Job: jobtest.Read(t, source), Report: ended, FailedIndexes: []int{2}}
	assert.Equal(t, []int{1, 3}, succeededIndexes(past))
	for index, want := range []bool{true, true, false, true, false} {
		assert.Equal(t, want, anyMayHaveSucceeded(ended, past.Job.Spec, []int{2, index}), index)
	}
	ended.State, ended.Parts.Succeeded = report.Cancelled, 1
	assert.Empty(t, succeededIndexes(past), "it isn't known which one was unfinished")
}
