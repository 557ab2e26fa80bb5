package nomad

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/internal/names"
)

func TestAMemberAtTheGateIsPending(t *testing.T) {
	for _, test := range []struct {
		states map[string]string
		want   string
	}{
		{map[string]string{names.GateTask: "running", "main": "pending"}, "pending"},
		{map[string]string{names.GateTask: "running", "main": "pending", "early": "running"}, "running"},
		{map[string]string{names.GateTask: "dead", "main": "running"}, "running"},
		{nil, "running"},
	} {
		wire := wireAlloc{ClientStatus: api.AllocClientStatusRunning, TaskStates: map[string]*api.TaskState{}}
		for task, state := range test.states {
			wire.TaskStates[task] = &api.TaskState{State: state}
		}
		assert.Equal(t, test.want, wire.alloc().Status, test.states)
	}
}
