package differential_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/probe"
)

func TestUpdatesAndCrashes(t *testing.T) { testUpdatesAndCrashes(t, "caravan") }

func testUpdatesAndCrashes(t *testing.T, driver string) {
	scenarios := updates()
	maps.Copy(scenarios, crashes())
	maps.Copy(scenarios, askedRestarts())
	compare(startCluster(t, ""), driver, scenarios, nil)
}

func updates() map[string]scenario {
	toV2 := func(r *run) {
		r.Revision = "v2"
		r.Submit()
	}
	// The slow exit shows whether the replacement waits for it.
	slowExit := probe.Group{InTask: "kill_signal = \"SIGTERM\"\nkill_timeout = \"30s\"", Then: "linger=4"}
	return map[string]scenario{
		"update": {
			job: service, group: slowExit, act: toV2, check: usedNoRestart,
			story: []string{"v1 starts", "hears SIGTERM", "exits with 0", "v2 starts in a new allocation"},
		},
		"update of a batch job": {
			job: batch, group: slowExit, act: toV2, check: usedNoRestart,
			story: []string{"v1 starts", "hears SIGTERM", "exits with 0", "v2 starts in a new allocation"},
		},
		"update of a sticky disk": {
			job: roamingService, group: probe.Group{InGroup: stickyDisk}, act: toV2,
			story: []string{"v1 starts", "hears SIGINT", "exits with 0", "v2 starts in a new allocation, and finds the files of v1"},
		},
		"update with hooks": {
			job: service, group: probe.Group{InGroup: stickyDisk, Hooks: []string{"prestart", "poststop"}}, act: toV2,
			story: []string{
				"prestart runs", "v1 starts", "hears SIGINT", "exits with 0", "poststop runs",
				"prestart runs", "v2 starts in a new allocation, and finds the files of v1",
			},
		},
		"rolling update": {
			job: service, group: probe.Group{Count: 2, Then: "linger=1", InGroup: stickyDisk}, act: toV2,
			story:    []string{"v1 starts", "hears SIGINT", "exits with 0", "v2 starts in a new allocation, and finds the files of v1"},
			mostDown: 1,
		},
		"new tag": {
			job: service, prepare: func(r *run) { r.setTag("old") }, check: usedNoRestart,
			act: func(r *run) {
				r.waitTag("old")
				r.setTag("new")
				r.Submit()
				r.waitTag("new")
			},
			story: []string{"v1 starts"},
		},
		"new kill timeout": {
			job: batch, check: usedNoRestart,
			act: func(r *run) {
				r.Groups[0].InTask = `kill_timeout = "7s"`
				r.Submit()
				r.c.Eventually("the allocation to have the new timeout", func() bool {
					starts := r.Starts()
					tasks := r.c.Alloc(starts[len(starts)-1].Alloc).GetTaskGroup().Tasks
					return slices.ContainsFunc(tasks, func(task *api.Task) bool { return task.Name == "main" && *task.KillTimeout == 7*time.Second })
				})
			},
			story: []string{"v1 starts"},
			// Any change starts an array anew.
			arrayStory: []string{"v1 starts", "hears SIGINT", "exits with 0", "v1 starts in a new allocation"},
		},
	}
}

func (r *run) setTag(tag string) {
	r.Groups[0].InGroup = fmt.Sprintf("service {\nname = %q\nprovider = \"nomad\"\ntags = [%q]\n}", r.ID, tag)
}

// waitTag waits until Nomad's catalog has the first allocation, and no other, with a tag.
func (r *run) waitTag(tag string) {
	r.c.Poll("the tag "+tag, func() error {
		entries, _, err := r.c.API.Services().Get(r.ID, nil)
		require.NoError(r.t, err)
		require.Len(r.t, r.Starts(), 1, "a tag restarts nothing")
		if len(entries) != 1 || entries[0].AllocID != r.first[0].Alloc || !slices.Equal(entries[0].Tags, []string{tag}) {
			return r.Explain("none of %d entries has it", len(entries))
		}
		return nil
	})
}
