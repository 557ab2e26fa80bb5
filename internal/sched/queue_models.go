package sched

import "slices"

// modelTable says which of the config's names a GPU has, and which quotas it counts against.
//
// A pool is the GPUs that one kind of quota is about. Each name that has a quota in any queue has a pool,
// and pool 0 has all other GPUs, for Queue.Quota. A GPU is in one pool only, so no two kinds of quota
// can take it from each other in turn.
type modelTable struct {
	nodes []Node
	// names has each name once, as it was first written.
	names []string
	// pools has the index into names of each pool, and -1 for pool 0. It is empty if no model has a quota.
	pools []int

	// knownModels and sharedBudgets are caches.
	knownModels   map[string]gpuModel
	sharedBudgets map[modelBudget]*modelBudget
}

// gpuModel is what the config makes of one model.
type gpuModel struct {
	// names has bit i set if modelTable.names[i] stands for it.
	names uint32
	pool  int
}

func (m gpuModel) hasName(index int) bool { return m.names>>index&1 != 0 }

func newModelTable(config Config, nodes []Node) *modelTable {
	t := &modelTable{nodes: nodes, knownModels: map[string]gpuModel{}, sharedBudgets: map[modelBudget]*modelBudget{}}
	for i := range config.Queues {
		for _, m := range config.Queues[i].Models {
			if t.indexOf(m.Name) < 0 {
				t.names = append(t.names, m.Name)
			}
			if index := t.indexOf(m.Name); m.Quota > 0 && !slices.Contains(t.pools, index) {
				t.pools = append(t.pools, index)
			}
		}
	}
	if len(t.pools) > 0 {
		t.pools = slices.Insert(t.pools, 0, -1)
	}
	return t
}

func (t *modelTable) indexOf(name string) int {
	return slices.IndexFunc(t.names, func(known string) bool { return spacedWords(known) == spacedWords(name) })
}

// model puts a model that several names stand for into the pool of the longest.
func (t *modelTable) model(name string) gpuModel {
	m, known := t.knownModels[name]
	if known {
		return m
	}
	longest := 0
	for i := range t.names {
		if !NamesModel(t.names[i], name) {
			continue
		}
		m.names |= 1 << i
		if pool := slices.Index(t.pools, i); pool > 0 && len(t.names[i]) > longest {
			m.pool, longest = pool, len(t.names[i])
		}
	}
	t.knownModels[name] = m
	return m
}

// milliOf returns what a member has of the models that pass a test. A share that has lost its GPU has
// a model without a name.
func (t *modelTable) milliOf(m *Member, passes func(gpuModel) bool) (sum int64) {
	for _, share := range m.GPUs {
		var model gpuModel
		if gpus := t.nodes[m.Node].GPUs; share.GPU >= 0 && share.GPU < len(gpus) {
			model = t.model(gpus[share.GPU].Model)
		}
		if passes(model) {
			sum += int64(share.Milli)
		}
	}
	return sum
}

// modelBudget is the part of a budget that depends on the models of the GPUs.
type modelBudget struct {
	table *modelTable
	// left has the milli for each of the table's names.
	left [maxModelNames]int64
	// pool is the only one that may be used, unless it is everyPool.
	pool int
}

func (t *modelTable) noLimits() modelBudget {
	b := modelBudget{table: t, pool: everyPool}
	for i := range b.left {
		b.left[i] = unlimited
	}
	return b
}

// shared returns the same pointer for equal budgets, and nil for one that limits nothing.
func (t *modelTable) shared(b modelBudget) *modelBudget {
	if b == t.noLimits() {
		return nil
	}
	if t.sharedBudgets[b] == nil {
		t.sharedBudgets[b] = new(b)
	}
	return t.sharedBudgets[b]
}

func (b *modelBudget) spend(m *Member, sign int64) {
	for i := range b.table.names {
		b.left[i] -= sign * b.table.milliOf(m, func(model gpuModel) bool { return model.hasName(i) })
	}
}

func (b *modelBudget) overspent() bool { return slices.Min(b.left[:]) < 0 }

// barredOn returns the GPUs of a node that a member of some milli may not have, with bit i set for GPU i.
// A model is barred unless its budget covers all that the member could take of it there.
func (b *modelBudget) barredOn(gpus []GPU, milli int64) (barred uint64) {
	var model gpuModel
	var named [maxModelNames]uint64
	var capacity [maxModelNames]int64
	for i := range gpus {
		if i == 0 || gpus[i].Model != gpus[i-1].Model {
			model = b.table.model(gpus[i].Model)
		}
		if b.pool != everyPool && model.pool != b.pool {
			barred |= 1 << i
		}
		for name := range b.table.names {
			if model.hasName(name) {
				named[name] |= 1 << i
				capacity[name] += toMilli(1)
			}
		}
	}
	for name := range b.table.names {
		if b.left[name] < min(milli, capacity[name]) {
			barred |= named[name]
		}
	}
	return barred
}

// bars reports whether the budget doesn't cover some milli of one model.
func (b *modelBudget) bars(model gpuModel, milli int64) bool {
	for name := range b.table.names {
		if model.hasName(name) && b.left[name] < milli {
			return true
		}
	}
	return b.pool != everyPool && model.pool != b.pool
}

// barsNode reports whether a member may have none of a node's GPUs, and needs some.
func (b budget) barsNode(c *cluster, node int, sh *shape) bool {
	if b.models == nil || sh.milli == 0 {
		return false
	}
	gpus := c.gpus(node)
	if index := c.modelOf[node]; index < len(c.models) {
		return b.models.bars(b.models.table.model(c.models[index]), sh.milli)
	}
	return b.models.barredOn(gpus, sh.milli) == uint64(1)<<len(gpus)-1
}

// barredOn returns the GPUs of a node that a member can't have, for its distinct set or for their models.
func (p *draft) barredOn(node int, sh *shape) uint64 {
	barred := p.room.distinctTakenOn(node, sh)
	if p.left.models != nil {
		barred |= p.left.models.barredOn(p.room.planner.cluster.gpus(node), sh.milli)
	}
	return barred
}

// barredByNode is barredOn for the placement policy. It may leave out the nodes that allows rules out.
func (p *draft) barredByNode(sh *shape) map[int]uint64 {
	taken, mixed := p.room.distinctTaken[sh.distinctSet], p.room.planner.cluster.mixedNodes
	if p.left.models == nil || len(mixed) == 0 {
		return taken
	}
	barred := make(map[int]uint64, len(taken)+len(mixed))
	for node, gpus := range taken {
		barred[node] = gpus
	}
	for _, node := range mixed {
		barred[node] = p.barredOn(node, sh)
	}
	return barred
}

// barsModel reports whether the budget is too small for an alternative to run on its own model alone.
func (b budget) barsModel(alt *alternative) bool {
	return b.models != nil && b.models.bars(b.models.table.model(alt.model), alt.milli)
}
