package life

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

func TestADiskStaysWithItsNodeWhicheverIndexComesThere(t *testing.T) {
	// Each letter is the node of the member with that index. The first attempt is on "abc".
	for nodes, want := range map[string]string{"abc": "abc", "cab": "cab", "bac": "bac", "bxy": "b--", "xya": "--a", "bbc": "-bc"} {
		s := admittedAs(t, 3, func(job *api.Job) { job.TaskGroups[0].EphemeralDisk = &api.EphemeralDisk{Sticky: new(true)} })
		placeOn := func(nodes string) (allocs []*nomad.Alloc) {
			for number, node := range nodes {
				alloc := s.addAlloc("g", number)
				alloc.NodeID, allocs = string(node), append(allocs, alloc)
				s.Nodes[alloc.NodeID] = s.Nodes["n"]
			}
			s.settle()
			return allocs
		}
		first, nodeOfDisk := placeOn("abc"), map[string]string{"": "-"}
		for _, alloc := range first {
			alloc.Tasks[names.GateTask] = nomad.Task{Ended: true, Exited: true}
			nodeOfDisk[alloc.ID] = alloc.NodeID
		}
		s.crash(first[0])
		s.admit()
		placeOn(nodes)

		got := ""
		for _, entry := range s.roster(s.Members(), "g").Members {
			got += nodeOfDisk[entry.Previous]
		}
		require.Equal(t, want, got, nodes)
	}
}
