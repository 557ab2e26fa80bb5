package journal

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

func TestAMemberThatStartedUnderAnotherJobspecMayHaveRunUnreleased(t *testing.T) {
	source := jobtest.Held("gang", jobtest.Group("a", 2, jobtest.Task("main", 1000)))
	source.SetMeta("gang_ipc", "shared")
	job := jobtest.Read(t, source)
	node := &nomad.Node{}
	node.Attributes = map[string]string{names.NodeAttrSignals: "true"}
	alloc := &nomad.Alloc{Group: "a", NodeID: "n"}
	for fingerprint, unreleased := range map[string]bool{job.Spec.Fingerprint: true, "with one member": false} {
		g := &life.Gang{
			Job: job, Nodes: map[string]*nomad.Node{"n": node},
			Record: &record.Record{Fingerprint: fingerprint, Current: record.Attempt{Groups: []record.Group{{Name: "a", Stage: record.Preparing}}}},
		}
		assert.Equal(t, unreleased, waitsOf(g, alloc, g.SpecGroup(0)).unreleased, fingerprint)
	}
}
