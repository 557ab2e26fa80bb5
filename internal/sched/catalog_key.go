package sched

import (
	"maps"
	"math"
	"slices"
)

// keyBuilder builds the map keys by which the catalog finds equal demands and shapes. Filters, and
// slices that have an entry for each node, are compared by their addresses.
type keyBuilder struct {
	bytes []byte
	// addresses numbers the addresses that it has met, from 1.
	addresses map[any]int
}

func (k *keyBuilder) reset() { k.bytes = k.bytes[:0] }

// number appends in place, which unlike binary.AppendUvarint needs no write barrier.
func (k *keyBuilder) number(n int64) {
	u := uint64(n)
	for ; u >= 0x80; u >>= 7 {
		k.bytes = append(k.bytes, byte(u)|0x80)
	}
	k.bytes = append(k.bytes, byte(u))
}

func (k *keyBuilder) count(n int) { k.number(int64(n)) }

func (k *keyBuilder) float(x float64) { k.number(int64(math.Float64bits(x))) }

func (k *keyBuilder) flag(set bool) {
	if set {
		k.number(1)
	} else {
		k.number(0)
	}
}

func (k *keyBuilder) text(s string) {
	k.count(len(s))
	k.bytes = append(k.bytes, s...)
}

func (k *keyBuilder) texts(list []string) {
	k.flag(list == nil)
	k.count(len(list))
	for _, s := range list {
		k.text(s)
	}
}

func (k *keyBuilder) floats(m map[string]float64) {
	k.count(len(m))
	if len(m) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(m)) {
		k.text(name)
		k.float(m[name])
	}
}

func addressKey[T any](k *keyBuilder, p *T) {
	if p == nil {
		k.count(0)
		return
	}
	id, ok := k.addresses[p]
	if !ok {
		if k.addresses == nil {
			k.addresses = map[any]int{}
		}
		id = len(k.addresses) + 1
		k.addresses[p] = id
	}
	k.count(id)
}

func sliceKey[T any](k *keyBuilder, s []T) {
	if len(s) == 0 {
		k.count(0)
	} else {
		addressKey(k, &s[0])
	}
}

func (k *keyBuilder) member(g *Group) {
	k.number(g.Resources.CPU)
	k.number(g.Resources.Memory)
	k.number(g.Resources.Disk)
	k.number(g.Resources.Cores)
	k.texts(g.Claims)
	addressKey(k, g.Nodes)
}

func (k *keyBuilder) shares(shares []Share) {
	k.count(len(shares))
	for _, share := range shares {
		k.count(share.Milli)
		addressKey(k, share.GPUs)
	}
}

// gang adds every field of a gang that its demand depends on.
func (k *keyBuilder) gang(g *Gang) {
	k.flag(g.Exclusive)
	k.flag(g.MixModels)
	k.flag(g.DistinctOptional)
	k.floats(g.Throughput)
	k.text(g.Topology.Required)
	k.text(g.Topology.Preferred)
	for i := range g.Groups {
		k.group(&g.Groups[i])
	}
}

func (k *keyBuilder) group(g *Group) {
	k.text(g.Name)
	k.text(g.Pool)
	k.count(g.Count)
	k.count(g.Min)
	k.count(g.DistinctSet)
	k.member(g)
	k.count(len(g.Variants))
	for _, variant := range g.Variants {
		k.shares(variant.Shares)
		k.count(variant.DistinctPerNode)
		k.text(variant.DistinctPerNodeScope)
	}
	k.text(g.Topology.Required)
	k.text(g.Topology.Preferred)
	sliceKey(k, g.Preference)
	k.count(len(g.Limits))
	for _, limit := range g.Limits {
		k.text(limit.Name)
		sliceKey(k, limit.Values)
		k.count(limit.Max)
		k.flag(limit.WholeGang)
		k.flag(limit.Temporary)
	}
	k.count(len(g.Spreads))
	for _, spread := range g.Spreads {
		sliceKey(k, spread.Values)
		k.float(spread.Weight)
		k.floats(spread.Targets)
	}
}
