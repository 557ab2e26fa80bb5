package loop

import (
	"time"

	"caravan/gangctl/internal/control/state"
)

// relateSingletons tells each waiting singleton which job it waits for. Any job may be a namesake, so this looks at all,
// but only while a singleton waits.
func (t *jobTable) relateSingletons(changed []*state.Job) {
	for _, j := range changed {
		t.singletons.set(j.Key, j.IsWaitingSingleton())
		if !t.singletons[j.Key] {
			j.AwaitsNamesake = ""
		}
	}
	if len(t.singletons) == 0 {
		return
	}
	var waiting []*state.Job
	for key := range t.singletons {
		waiting = append(waiting, t.Jobs[key])
	}
	awaited := t.AwaitedNamesakes(waiting)
	for _, j := range waiting {
		if id := awaited[j.Key].ID; id != j.AwaitsNamesake {
			t.edit(j.Key).AwaitsNamesake = id
			// This cycle's snapshot has the change. A job that runs as derived jobs is split in the next.
			t.wakeJobAt(j.Key, t.Now.Add(time.Millisecond))
		}
	}
}
