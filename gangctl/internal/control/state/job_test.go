package state

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/jobspec"
)

// A name stands for its newest job, so an admission must not make an older job seem to be that.
func TestAnAdmissionThatShowsBeforeItsRecordIsNoSubmission(t *testing.T) {
	submitted, spec := time.Unix(100, 0), &jobspec.Spec{Code: "code"}
	j := &Job{Managed: true, Work: &Work{Admits: true}, LastHeld: &jobspec.Job{Form: jobspec.Held, Spec: spec, Submitted: submitted}}
	j.Job = &jobspec.Job{Form: jobspec.Admitted, Spec: spec, Submitted: submitted.Add(time.Second)}
	assert.Equal(t, submitted, j.ShownSubmitted())
}
