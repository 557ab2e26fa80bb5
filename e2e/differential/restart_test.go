package differential_test

import (
	"strings"

	"github.com/stretchr/testify/require"

	"caravan/e2e/probe"
)

func crashes() map[string]scenario {
	crash := func(r *run) { r.Exit(3, r.first...) }
	const rescheduleOnly = "restart {\nattempts = 0\nmode = \"fail\"\n}\n" + quickReschedule
	return map[string]scenario{
		"crash": {
			job: service, group: probe.Group{InGroup: "restart {\nattempts = 2\ndelay = \"1s\"\n}"}, act: crash,
			story: []string{"v1 starts", "exits with 3", "v1 starts in the same allocation, and finds the files of v1"},
			// The restart block isn't followed: a crash always gives a new allocation.
			heldStory: []string{"v1 starts", "exits with 3", "v1 starts in a new allocation"},
			check:     func(r *run) { r.waitWarning("restart") },
		},
		"crash with a sticky disk": {
			job: service, group: probe.Group{InGroup: stickyDisk + rescheduleOnly}, act: crash,
			story: []string{"v1 starts", "exits with 3", "v1 starts in a new allocation, and finds the files of v1"},
		},
		"never retry a service": {
			job: service, group: probe.Group{InGroup: probe.NeverRetry}, act: crash, check: staysFailed,
			story: []string{"v1 starts", "exits with 3"},
		},
		"never retry a batch job": {
			job: batch, group: probe.Group{InGroup: probe.NeverRetry}, act: crash, check: staysFailed,
			story: []string{"v1 starts", "exits with 3"},
		},
	}
}

// askedRestarts are no failures, so they must also work in a job that is never retried.
func askedRestarts() map[string]scenario {
	// Nomad allows no signal for a template of the environment.
	withSignal := func(r *run) {
		withTemplate(r)
		r.Groups[0].InTask = strings.Replace(r.Groups[0].InTask, "env         = true", "change_mode = \"signal\"\nchange_signal = \"SIGHUP\"", 1)
	}
	changeValue := func(r *run) { probe.SetValue(r.c, "values/"+r.ID, "b") }
	noRestarts := batch
	noRestarts.Meta = map[string]string{"gang_max_restarts": "0"}
	return map[string]scenario{
		"template change": {
			job: noRestarts, prepare: withTemplate, act: changeValue, check: usedNoRestart,
			story: []string{"v1 starts with a", "hears SIGINT", "exits with 0", "v1 starts in the same allocation with b, and finds the files of v1"},
		},
		"template signal": {
			job: service, prepare: withSignal, act: changeValue, check: usedNoRestart,
			story: []string{"v1 starts", "hears SIGHUP"},
		},
		"alloc restart": {
			job: service, group: probe.Group{InGroup: probe.NeverRetry}, check: usedNoRestart,
			act:   func(r *run) { r.c.Nomad("alloc", "restart", r.first[0].Alloc) },
			story: []string{"v1 starts", "hears SIGINT", "exits with 0", "v1 starts in the same allocation, and finds the files of v1"},
		},
	}
}

func withTemplate(r *run) {
	probe.SetValue(r.c, "values/"+r.ID, "a")
	r.Groups[0].InTask = probe.Template("values/" + r.ID)
}

// staysFailed is for a job whose command has exited with 3.
func staysFailed(r *run) {
	if r.Plain {
		r.c.WaitAllocs(r.ID, 1, "failed")
		return
	}
	require.Contains(r.t, r.c.WaitState(r.ID, "failed").Reason, "Exit Code: 3")
}

func succeeds(r *run) {
	if r.Plain {
		r.c.WaitAllocs(r.ID, 1, "complete")
		return
	}
	status := r.c.WaitState(r.ID, "succeeded", "failed")
	require.Equal(r.t, []any{"succeeded", 0}, []any{status.State, status.Restarts}, status.JSON)
}
