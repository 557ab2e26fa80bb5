package life

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
	"caravan/internal/names"
	"caravan/internal/seededtest"
)

func TestMain(m *testing.M) { seededtest.Main(m, 300) }

// inRacks is a gang on the nodes a to d, of four GPUs each. a and c are in one rack, b and d in another.
func inRacks(t *testing.T, count int, change func(*api.Job)) *scenario {
	s := admittedAs(t, count, func(job *api.Job) {
		job.SetMeta("gang_rank_order", "topology")
		change(job)
	})
	s.Levels = []string{"${meta.rack}"}
	for i, name := range []string{"a", "b", "c", "d"} {
		node := &nomad.Node{Node: api.Node{ID: name, Name: name, Meta: map[string]string{"rack": strconv.Itoa(i % 2), names.NodeMetaAddress: name}}}
		for index := range 4 {
			node.GPUs = append(node.GPUs, nomad.GPU{UUID: fmt.Sprint(name, index), Index: index, MemoryMiB: 1000, UsableMiB: 900})
		}
		s.Nodes[name] = node
	}
	return s
}

// placeOn places a group's allocations, in the order of their indexes, on GPUs such as "a0" or "a2+a3".
func (s *scenario) placeOn(group, gpus string) {
	for number, member := range strings.Fields(gpus) {
		s.index++
		alloc := &nomad.Alloc{
			ID: fmt.Sprint("alloc-", s.index), Group: group, Number: number, NodeID: member[:1], CreateIndex: s.index,
			Status: api.AllocClientStatusRunning, Tasks: map[string]nomad.Task{names.GateTask: {SetUp: true}}, Holdings: &nomad.Holdings{},
		}
		for gpu := range strings.SplitSeq(member, "+") {
			alloc.Holdings.GPUs = append(alloc.Holdings.GPUs, nomad.TaskShare{Task: "t", UUID: gpu, Milli: 500})
		}
		s.Allocs = append(s.Allocs, alloc)
	}
}

// gpusByRank reads the roster. A rank that nobody has is "-".
func (s *scenario) gpusByRank() string {
	var gpus []string
	for _, entry := range s.roster(s.Members(), "g").Members {
		gpus = append(gpus, s.gpuOf(entry.Alloc))
	}
	return strings.Join(gpus, " ")
}

func (s *scenario) gpuOf(shortID string) string {
	if i := slices.IndexFunc(s.Allocs, func(a *nomad.Alloc) bool { return a.ID == shortID }); i >= 0 {
		return s.Allocs[i].Holdings.GPUs[0].UUID
	}
	return "-"
}

// failOver leaves only what a new controller would read.
func (s *scenario) failOver() {
	stored := s.Record.Clone()
	stored.Version = 1
	text, err := json.Marshal(stored)
	require.NoError(s, err)
	s.Record, err = record.Decode(string(text))
	require.NoError(s, err)
	s.Memory = NewMemory("another secret")
	s.Admitted = s.Job
}

func (s *scenario) grow(specIndex int, gpus string) {
	plan := jobtest.Plan(s.Job.Spec, s.NewPlan().Token)
	for i := range plan.Groups {
		plan.Groups[i].Count, plan.Groups[i].Want = 0, 0
	}
	plan.Groups[specIndex].Count, plan.Groups[specIndex].Want = len(strings.Fields(gpus)), len(strings.Fields(gpus))
	s.do(s.Grow(plan))
	s.placeOn(s.Record.Current.Growing[0], gpus)
	s.settle()
}

func elastic(job *api.Job) { job.TaskGroups[0].SetMeta("gang_min", "1") }

func TestRanksGoByRackNodeAndGPUOnlyIfAskedTo(t *testing.T) {
	for order, want := range map[string]string{"topology": "a0 a1 c2 c3 b0 b3 d1", "index": "b3 a1 d1 c3 b0 a0 c2"} {
		s := inRacks(t, 7, func(job *api.Job) { job.SetMeta("gang_rank_order", order) })
		s.placeOn("g", "b3 a1 d1 c3 b0 a0 c2")
		s.settle()
		require.Equal(t, want, s.gpusByRank())
	}
}

func TestRanksOutlastAFailoverACollectionAndAMovedNode(t *testing.T) {
	s := inRacks(t, 3, func(*api.Job) {})
	s.placeOn("g", "b0 c0 a0")
	s.settle()
	s.end(s.Allocs[2], api.AllocClientStatusComplete, nomad.Task{Exited: true})
	s.settle()
	s.Allocs, s.Nodes["c"].Meta["rack"] = s.Allocs[:2], "9"
	s.failOver()
	s.settle()
	require.Equal(t, "- c0 b0", s.gpusByRank())
	s.crash(s.Allocs[0])
	require.Contains(t, s.Record.Reason, "g[0] (rank 2) on b")
}

func TestTheMasterIsOfTheFirstRankedGroup(t *testing.T) {
	s := inRacks(t, 1, func(job *api.Job) {
		job.TaskGroups[0].SetMeta("gang_ranked", "false")
		job.AddTaskGroup(jobtest.Group("chief", 1, jobtest.Task("t", 500))).AddTaskGroup(jobtest.Group("worker", 3, jobtest.Task("t", 500)))
	})
	s.placeOn("g", "a0")
	s.placeOn("chief", "d2")
	s.placeOn("worker", "a1 b0 d0")
	s.settle()
	require.Equal(t, "d2 d0 b0 a0 a1", s.gpusByRank())
	env := s.roster(s.Members(), "worker").Env(4, gate.Task{})
	require.Equal(t, []string{"d", "4", "3", "4"}, []string{env[gate.EnvMasterAddr], env[gate.EnvGangRank], env[gate.EnvRank], env[gate.EnvWorldSize]})
}

func TestEveryDomainsRanksAreConsecutive(t *testing.T) {
	spec := &jobspec.Spec{Groups: []jobspec.Group{{}, {Ranked: true}, {Ranked: true}}}
	position := rapid.Custom(func(t *rapid.T) Position {
		// Names repeat between domains, and a node may lack one.
		path := rapid.SliceOfN(rapid.SampledFrom([]string{"", "x", "y"}), 3, 3).Draw(t, "path")
		return Position{Group: rapid.IntRange(0, 2).Draw(t, "group"), Path: path, GPU: rapid.IntRange(-1, 3).Draw(t, "gpu")}
	})
	rapid.Check(t, func(t *rapid.T) {
		positions := rapid.SliceOfN(position, 1, 40).Draw(t, "positions")
		order := TopologyOrder(spec, positions)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(order))), len(positions))
		last := map[string]int{}
		for rank, i := range order {
			for depth := 1; depth <= 3; depth++ {
				domain := fmt.Sprintf("%q", positions[i].Path[:depth])
				if before, seen := last[domain]; seen {
					require.Equal(t, rank-1, before, domain)
					require.True(t, depth < 3 || before == 0 || positions[order[before]].GPU <= positions[i].GPU)
				}
				last[domain] = rank
			}
		}
	})
}

func TestTheHighestRanksGoAndNomadReplacesNone(t *testing.T) {
	s := inRacks(t, 4, elastic)
	s.placeOn("g", "b1 a1 b0 a0")
	s.settle()
	s.do(s.Shrink([]int{2}, ""))
	s.do(s.Next())
	require.True(t, s.Job.Mark.PlacementBlocked)
	require.Equal(t, 4, *s.Job.Spec.Source.TaskGroups[0].Count)
	require.Equal(t, 4, s.Job.Mark.Groups[0].Count, "a lower count would stop ranks 2 and 0")
	s.failOver()
	s.settle()
	require.Equal(t, []bool{false, true, false, true}, []bool{s.Allocs[0].Live(), s.Allocs[1].Live(), s.Allocs[2].Live(), s.Allocs[3].Live()})
	require.False(t, s.Job.Mark.PlacementBlocked)
	require.Equal(t, 2, s.Job.Mark.Groups[0].Count)

	s.crash(s.Allocs[1])
	room, _ := s.PreviousRoom()
	require.Equal(t, []*nomad.Alloc{s.Allocs[1], s.Allocs[3]}, room)
}

func TestAGangThatEndsWhilePlacementIsBlockedIsNotLeftPending(t *testing.T) {
	s := inRacks(t, 2, elastic)
	s.placeOn("g", "b0 a0")
	s.settle()
	s.do(s.Shrink([]int{1}, ""))
	s.do(s.Next())
	s.finish(s.Allocs...)
	s.settle()
	require.Equal(t, record.Done, s.Phase())
	require.True(t, s.Job.Stop)
}

func TestAServiceKeepsTheCountOfAMemberThatFailedAsItLeft(t *testing.T) {
	s := inRacks(t, 3, func(job *api.Job) { elastic(job); job.Type = new(api.JobTypeService) })
	s.placeOn("g", "c0 b0 a0")
	s.settle()
	s.do(s.Shrink([]int{1}, ""))
	s.crash(s.Allocs[0])
	require.Equal(t, "a0", s.gpusByRank())
	require.Equal(t, 2, s.Job.Mark.Groups[0].Count)

	// Nomad collects it, and fills the count up.
	s.Allocs[0].Collected = true
	replacement := s.addAlloc("g", 0)
	s.settle()
	require.False(t, replacement.Live())
	require.Equal(t, 1, s.Job.Mark.Groups[0].Count)
	require.Equal(t, "a0", s.gpusByRank())
}

func TestAddedMembersTakeTheRanksThatTheirGroupHasLeft(t *testing.T) {
	s := inRacks(t, 4, func(job *api.Job) {
		elastic(job)
		job.AddTaskGroup(jobtest.Group("other", 1, jobtest.Task("t", 500)))
	})
	s.placeOn("g", "c1 a1 c0 a0")
	s.placeOn("other", "b0")
	s.settle()
	s.do(s.Shrink([]int{1, 1}, ""))
	s.settle()
	require.Equal(t, "a0 - - - b0", s.gpusByRank())
	s.grow(0, "d1 d0")
	s.failOver()
	require.Equal(t, "a0 d0 d1 - b0", s.gpusByRank())
	s.grow(0, "c2")
	require.Equal(t, "a0 d0 d1 c2 b0", s.gpusByRank())
	s.do(s.Shrink([]int{2, 1}, ""))
	s.settle()
	require.Equal(t, "a0 d0 - - b0", s.gpusByRank())
}

func TestTheDisksOfAddedMembersGoToTheNextAttempt(t *testing.T) {
	for _, order := range []string{"topology", "index"} {
		s := inRacks(t, 4, func(job *api.Job) {
			elastic(job)
			job.SetMeta("gang_rank_order", order)
			job.TaskGroups[0].EphemeralDisk = &api.EphemeralDisk{Sticky: new(true)}
		})
		s.placeOn("g", "a2 a3 b0 b1")
		s.settle()
		s.placeOn("g--1", "a0 a1")
		for _, alloc := range s.Allocs {
			alloc.Tasks[names.GateTask] = nomad.Task{Exited: true, Ended: true}
		}
		// The attempt shrank to two members, and then grew by two.
		s.Record.PreviousRoom, s.Record.Current.LastAllocIndex = &record.PreviousRoom{Counts: map[string]int{"g": 2, "g--1": 2}}, s.index
		var members []Member
		for number := range 4 {
			members = append(members, Member{Group: "g", Alloc: &nomad.Alloc{Number: number, NodeID: "a"}})
		}
		taken, left := s.assignDisks(members, 0)
		require.Empty(t, left)
		for rank, want := range []string{"a2", "a3", "a0", "a1"} {
			require.Equal(t, want, s.gpuOf(taken[members[rank].Alloc].ID), order)
		}
	}
}

func TestEachRankFindsItsOwnDisk(t *testing.T) {
	s := inRacks(t, 3, func(job *api.Job) { job.TaskGroups[0].EphemeralDisk = &api.EphemeralDisk{Sticky: new(true)} })
	s.placeOn("g", "a1 b0 a0")
	s.settle()
	for _, alloc := range s.Allocs {
		alloc.Tasks[names.GateTask] = nomad.Task{Exited: true, Ended: true}
	}
	s.crash(s.Allocs[0])
	s.admit()
	s.placeOn("g", "a2 a3 b1")
	s.settle()
	var disks []string
	for _, entry := range s.roster(s.Members(), "g").Members {
		disks = append(disks, s.gpuOf(entry.Previous))
	}
	require.Equal(t, []string{"a0", "a1", "b0"}, disks)
	require.Empty(t, s.DiskWarnings())
}
