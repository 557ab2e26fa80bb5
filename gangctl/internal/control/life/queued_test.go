package life_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
)

func TestAllocationOfAnOldVersionIsNoMember(t *testing.T) {
	held := jobtest.Read(t, jobtest.Held("reverted", jobtest.Group("g", 1, jobtest.Task("main", 100))))
	held.Index = 10
	stale := &nomad.Alloc{ID: "placed after the hold", CreateIndex: 11, Status: api.AllocClientStatusFailed}
	g := life.Gang{Job: held, Allocs: []*nomad.Alloc{stale}}
	admit := func() { g.Record = g.Admit(jobtest.Plan(held.Spec, "token"), "default").Save }

	admit()
	require.Empty(t, g.AttemptAllocs())

	member := &nomad.Alloc{ID: "of the admission", CreateIndex: 13, Status: api.AllocClientStatusComplete}
	g.Allocs = append(g.Allocs, member)
	admit()
	require.Equal(t, []*nomad.Alloc{member}, g.AttemptAllocs(), "an admission that is repeated keeps its members")
}
