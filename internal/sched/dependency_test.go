package sched

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhatDependenciesSay(t *testing.T) {
	const doomed = `a dependency can never be met: it waits for job "a" to `
	failed, cancelled := Dependency{Job: "a", Outcome: Failed}, Dependency{Job: "b", On: AfterFailure, Outcome: Cancelled}
	running, unknown := Dependency{Job: "c"}, Dependency{Job: "d", On: AfterAny, Outcome: Unknown}
	for _, c := range []struct {
		after []Dependency
		want  string
	}{
		{[]Dependency{{On: AfterNoSuccess, Outcome: Failed}, {On: AfterNoSuccess, Outcome: Cancelled}, {On: AfterStart, Started: true, Outcome: Unknown}}, ""},
		{[]Dependency{{Job: "a", On: AfterNoSuccess, Outcome: Succeeded}}, doomed + "fail or be cancelled, and that job succeeded"},
		{[]Dependency{{Job: "a", On: AfterStart}}, `0 of 1 dependencies met: waits for job "a" to start`},
		{[]Dependency{{Job: "a", On: AfterStart, Delay: 600, Outcome: Succeeded}}, `0 of 1 dependencies met: waits for job "a" to have started ` + durationText(600) + " ago"},
		{AnyOf([]Dependency{failed, running, {Outcome: Succeeded}}), ""},
		{AnyOf([]Dependency{failed, running}), `0 of 1 dependencies met: waits for job "c" to succeed`},
		{AnyOf([]Dependency{failed, running, unknown}), `0 of 2 dependencies met, and one is enough: waits for job "c" to succeed, or the unknown job "d" to end`},
		{AnyOf([]Dependency{failed, cancelled}), doomed + "succeed, and that job failed"},
	} {
		g := &Gang{ID: "g", After: c.after}
		got := neverMet(g)
		if got == "" {
			got = unmetDependencies(g, &dependencyCycles{})
		}
		assert.Equal(t, c.want, got)
	}
}
