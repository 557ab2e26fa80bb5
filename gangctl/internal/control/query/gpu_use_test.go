package query

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/internal/sched"
)

func TestAnIdleJobIsToldItsDeadline(t *testing.T) {
	j, policy := &state.Job{}, &sched.IdlePolicy{Grace: 90}
	j.Record = &record.Record{}
	j.Record.Current.IdleWarning.At = time.Unix(0, 0)
	assert.Contains(t, idleDeadline(policy, sched.IdleNotice{Action: sched.IdleStop}, j), "until 1970-01-01 00:01:30 UTC")
	assert.Empty(t, idleDeadline(policy, sched.IdleNotice{Action: sched.IdleStop, WarningDue: true}, j), "that warning was of an earlier time")
	assert.Empty(t, idleDeadline(policy, sched.IdleNotice{Action: sched.IdleWarn}, j))
}
