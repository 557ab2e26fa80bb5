package sched

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/internal/placement"
)

func TestUnlikeGroupsFitUnderEveryPolicy(t *testing.T) {
	for _, policy := range placement.Policies() {
		for _, c := range []struct {
			nodes  []Node
			groups []Group
		}{
			{testNodes(1, 2), []Group{testGroup("a", 2, 400), testGroup("b", 2, 600)}},
			{testNodes(2, 1), []Group{testGroup("a", 2, 400), testGroup("b", 2, 600)}},
			{testNodes(25, 4), []Group{testGroup("a", 100, 400), testGroup("b", 100, 600)}},
			{testNodes(10, 4), []Group{testGroup("a", 40, 200), testGroup("b", 40, 300), testGroup("c", 20, 1000)}},
			{testNodes(1, 2), []Group{testGroup("a", 2, 400), testGroup("b", 4, 300)}},
			{testNodes(10, 4), []Group{testGroup("a", 40, 400), testGroup("b", 80, 300)}},
		} {
			config := DefaultConfig()
			config.Policy = policy
			w := newWorld(t, config, c.nodes...)
			w.submit(testGang("g", c.groups...))
			require.Empty(t, w.decide().Waits(), policy)
		}
	}
}

func TestPlannerAgreesWithBruteForce(t *testing.T) {
	fitted := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 4 {
			w := drawWorld(t, 3, 2)
			g := drawGang(t, "g", w.Nodes, 3, 2)
			g.Exclusive = false
			fits := bruteForce(w, g, nil)
			fitted[fits]++
			w.submit(g)
			require.Equal(t, fits, len(w.decide().Admissions) == 1)
		}
	})
	require.Greater(t, min(fitted[true], fitted[false]), (fitted[true]+fitted[false])/5, "both answers must be common")
}

func TestDistinctGPUsAreFoundWheneverThereAreAny(t *testing.T) {
	// verdicts counts the gangs that fit, by whether they fit on distinct GPUs.
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 4 {
			w := drawWorld(t, 2, 3)
			g := drawGang(t, "g", w.Nodes, 2, 2)
			for i := range g.Groups {
				g.Groups[i].Variants = []Variant{{Shares: []Share{{Milli: pick(t, "milli", 200, 300, 400)}}}}
				if rarely(t, "second share") {
					g.Groups[i].Variants[0].Shares = append(g.Groups[i].Variants[0].Shares, Share{Milli: 200})
				}
			}
			drawDistinctSets(t, g)
			g.Exclusive, g.DistinctOptional = false, false
			fitsDistinct := bruteForce(w, g, nil)
			g.DistinctOptional = true
			if !bruteForce(w, g, nil) {
				continue
			}
			verdicts[fitsDistinct]++
			g.DistinctOptional = rapid.Bool().Draw(t, "only preferred")
			w.submit(g)
			w.decide()
			require.Equal(t, fitsDistinct || g.DistinctOptional, g.Phase == Active)
			require.Equal(t, fitsDistinct, g.Phase == Active && !doublesUp(g, g.Members))
		}
	})
	require.Greater(t, min(verdicts[true], verdicts[false]), 20, "both answers must be common")
}

// bruteForce tries every variant, node and GPU for the members that follow some.
func bruteForce(w *world, g *Gang, members []Member) bool {
	booked := slices.Clone(members)
	for _, other := range w.Others {
		booked = append(booked, other.Member)
	}
	if overbooking(w.Nodes, booked) != "" {
		return false
	}
	partial := *g
	partial.Groups = slices.Clone(g.Groups)
	group := -1
	for i, left := 0, len(members); i < len(g.Groups); i++ {
		partial.Groups[i].Count = min(left, g.Groups[i].Count)
		left -= partial.Groups[i].Count
		if group < 0 && partial.Groups[i].Count < g.Groups[i].Count {
			group = i
		}
	}
	if fault := gangFault(&w.Snapshot, w.config.Levels, &partial, members); fault != "" || group < 0 {
		return fault == ""
	}
	return slices.ContainsFunc(everyMember(w.Nodes, g, group), func(m Member) bool {
		return bruteForce(w, g, append(slices.Clip(members), m))
	})
}

func everyMember(nodes []Node, g *Gang, group int) []Member {
	var members []Member
	var lay func(m Member, shares []Share)
	lay = func(m Member, shares []Share) {
		if len(shares) == 0 {
			members = append(members, m)
			return
		}
		for gpu := range nodes[m.Node].GPUs {
			next := m
			next.GPUs = append(slices.Clip(m.GPUs), BookedShare{GPU: gpu, Milli: shares[0].Milli})
			lay(next, shares[1:])
		}
	}
	asked := g.Groups[group]
	for node := range nodes {
		m := Member{Group: group, Node: node, Resources: asked.Resources, Claims: asked.Claims}
		if asked.Variants == nil {
			lay(m, nil)
		}
		for m.Variant = range asked.Variants {
			lay(m, asked.Variants[m.Variant].Shares)
		}
	}
	return members
}
