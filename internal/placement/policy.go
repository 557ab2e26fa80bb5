package placement

import (
	"fmt"
	"slices"
	"strings"

	"caravan/internal/suggest"
)

// The names of the policies.
const (
	FGDPlus  = "fgd-plus"
	FGD      = "fgd"
	BestFit  = "bestfit"
	WorstFit = "worstfit"
	FirstFit = "firstfit"
	Strided  = "strided"
	Random   = "random"

	// Default is the policy for a user who names none.
	Default = FGDPlus
)

// Policies returns the names of all policies.
func Policies() []string {
	return []string{FGDPlus, FGD, BestFit, WorstFit, FirstFit, Strided, Random}
}

// CheckPolicy returns an error, fit to show to a user, unless name is that of a policy.
func CheckPolicy(name string) error {
	if slices.Contains(Policies(), name) {
		return nil
	}
	return fmt.Errorf("unknown placement policy %q; the nearest is %q (there are %s)",
		name, suggest.Nearest(name, Policies()), strings.Join(Policies(), ", "))
}

// A scorer is a policy, fitted to one workload and one inventory. It never changes, so that the
// clones of a placer can share it.
type scorer interface {
	// value rates what is free on a node.
	value(r *profile) float64
	// cost is that of a placement which takes a node from one value to another.
	cost(before, after float64) float64
}

func newScorer(policy string, shapes []weightedShape, inv *inventory) scorer {
	switch policy {
	case FGDPlus:
		return newFGDPlus(shapes, inv)
	case FGD:
		return newFGD(shapes, inv)
	case BestFit:
		return newLeftoverScorer(inv, 1)
	case WorstFit:
		return newLeftoverScorer(inv, -1)
	default:
		return constantScorer{}
	}
}

// order is how a node's GPUs are sorted for the search. Of layouts of equal cost, the first wins.
type order int

const (
	tightestFirst order = iota
	loosestFirst
	byIndex
	// inOrder and shuffled apply to the nodes too.
	inOrder
	shuffled
)

func gpuOrderOf(policy string) order {
	switch policy {
	case WorstFit:
		return loosestFirst
	case FirstFit:
		return byIndex
	case Strided:
		return inOrder
	case Random:
		return shuffled
	default:
		return tightestFirst
	}
}

// constantScorer leaves the choice to the order of the nodes.
type constantScorer struct{}

func (constantScorer) value(*profile) float64    { return 0 }
func (constantScorer) cost(_, _ float64) float64 { return 0 }

// leftoverScorer ranks nodes by the CPU and GPU milli that remain, each relative to the largest node.
type leftoverScorer struct{ perCPU, perMilli float64 }

func newLeftoverScorer(inv *inventory, sign float64) leftoverScorer {
	cpu, gpus := int64(1), 1
	for _, k := range inv.kinds {
		cpu, gpus = max(cpu, k.cpu), max(gpus, len(k.gpus))
	}
	return leftoverScorer{perCPU: sign * 0.5 / float64(cpu), perMilli: sign * 0.5 / float64(gpus*Whole)}
}

func (l leftoverScorer) value(r *profile) float64 {
	return float64(r.cpu)*l.perCPU + float64(freeMilli(r.gpus))*l.perMilli
}

func (leftoverScorer) cost(_, after float64) float64 { return after }

// mixBits is a hash: the finaliser of SplitMix64.
func mixBits(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
