package life

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

func TestAMembersExitCodeIsThatOfTheTaskWhichEndedIt(t *testing.T) {
	type tasks = map[string]nomad.Task
	exited := func(code int) nomad.Task { return nomad.Task{Exited: true, ExitCode: code, Failed: code != 0} }
	killed := nomad.Task{Exited: true, ExitCode: 143, Killed: true}
	for name, c := range map[string]struct {
		leader string
		tasks  tasks
		want   *int
	}{
		"it runs":                      {"", tasks{"prestart": exited(0), "a": {}, "b": {}}, nil},
		"only its gate has failed":     {"", tasks{names.GateTask: exited(1)}, nil},
		"it has succeeded":             {"", tasks{"a": exited(0), "b": exited(0)}, new(0)},
		"the second task fails later":  {"", tasks{"a": exited(0), "b": exited(7)}, new(7)},
		"the first is killed for it":   {"", tasks{"a": killed, "b": exited(7)}, new(7)},
		"its leader has succeeded":     {"b", tasks{"a": killed, "b": exited(0)}, new(0)},
		"its leader is killed for it":  {"b", tasks{"a": exited(7), "b": killed}, new(7)},
		"it was stopped":               {"", tasks{"a": killed, "b": killed}, new(143)},
		"its prestart task has failed": {"", tasks{"prestart": exited(3), "a": {}, "b": {}}, new(3)},
	} {
		group := &jobspec.Group{Source: &api.TaskGroup{Tasks: []*api.Task{
			{Name: "prestart", Lifecycle: &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart}},
			{Name: "a"},
			{Name: "b", Leader: c.leader == "b"},
		}}}
		assert.Equal(t, c.want, ExitCode(&nomad.Alloc{Tasks: c.tasks}, group), name)
	}
}
