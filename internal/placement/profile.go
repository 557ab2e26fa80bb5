package placement

import (
	"encoding/binary"
	"iter"
)

// freeGPU is a GPU with something free. Its model is an index into inventory.models.
type freeGPU struct{ model, free int32 }

func (a freeGPU) before(b freeGPU) bool {
	return a.model < b.model || a.model == b.model && a.free < b.free
}

// profile is all that a policy may know about a node: what is free on it, but not which GPU is which.
// Nodes with equal profiles have equal scores.
type profile struct {
	cpu, memory int64
	// size counts all of the node's GPUs.
	size int
	// gpus is sorted by model, then by free milli.
	gpus []freeGPU
}

// add keeps the order of the GPUs, and leaves out full ones.
func (r *profile) add(s freeGPU) {
	if s.free <= 0 {
		return
	}
	i := len(r.gpus)
	r.gpus = append(r.gpus, s)
	for ; i > 0 && s.before(r.gpus[i-1]); i-- {
		r.gpus[i] = r.gpus[i-1]
	}
	r.gpus[i] = s
}

// byModel yields the GPUs of each model in turn.
func (r *profile) byModel() iter.Seq[[]freeGPU] {
	return func(yield func([]freeGPU) bool) {
		for rest := r.gpus; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].model == rest[0].model {
				n++
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

func (r *profile) appendKey(key []byte) []byte {
	key = binary.AppendVarint(key, r.cpu)
	key = binary.AppendVarint(key, r.memory)
	key = append(key, byte(r.size))
	for _, s := range r.gpus {
		key = binary.AppendUvarint(key, uint64(s.model)<<10|uint64(s.free))
	}
	return key
}

func freeMilli(gpus []freeGPU) int {
	sum := 0
	for _, s := range gpus {
		sum += int(s.free)
	}
	return sum
}

// untouched counts the GPUs without a booking, among sorted GPUs of one model.
func untouched(gpus []freeGPU) int {
	n := 0
	for n < len(gpus) && gpus[len(gpus)-1-n].free == Whole {
		n++
	}
	return n
}
