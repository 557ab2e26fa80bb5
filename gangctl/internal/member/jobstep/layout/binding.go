package layout

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Binding is the value of --gpu-bind: which of its step's GPUs on a node each task sees. The zero value shows all.
type Binding struct {
	// PerTask gives each task so many of its own, and TasksPerGPU gives so many tasks the same one.
	PerTask, TasksPerGPU int
	// Masks has a bit for each GPU of the first task on a node, of the second, and so on. It is used round and round.
	Masks []uint64
}

// ParseBinding reads --gpu-bind. No task is bound to cores, so every GPU is as close as any other.
func ParseBinding(text string) (b Binding, err error) {
	way, value, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(text), "verbose,"), ":")
	count, _ := strconv.Atoi(value) // What is no number is 0.
	switch {
	case value == "" && slices.Contains([]string{"", "none", "closest", "verbose"}, way):
	case way == "per_task" && count > 0:
		b.PerTask = count
	case way == "single" && count > 0:
		b.TasksPerGPU = count
	case way == "map_gpu", way == "mask_gpu":
		b.Masks, err = parseMasks(value, way == "map_gpu")
	default:
		err = errors.New("write none, closest, single:TASKS, per_task:GPUS, map_gpu:LIST or mask_gpu:LIST")
	}
	return b, err
}

func parseMasks(list string, arePositions bool) (masks []uint64, err error) {
	const mostGPUs, mostMasks = 64, 1 << 16
	for item := range strings.SplitSeq(list, ",") {
		text, times, repeated := strings.Cut(item, "*")
		text, hexadecimal := strings.CutPrefix(text, "0x")
		base := 16
		if arePositions && !hexadecimal {
			base = 10
		}
		mask, err := strconv.ParseUint(text, base, mostGPUs)
		if arePositions {
			mask = 1 << mask
		}
		count := 1
		if repeated {
			count, _ = strconv.Atoi(times) // What is no number is 0.
		}
		if err != nil || mask == 0 || count < 1 || count > mostMasks-len(masks) {
			return nil, fmt.Errorf("%.40q names no GPU: write a list such as 0,1 or 0*2,1*2", item)
		}
		masks = append(masks, slices.Repeat([]uint64{mask}, count)...)
	}
	return masks, nil
}

// GPUs returns those of a step's GPUs on a node that the task with a local number sees.
func (b Binding) GPUs(gpus []int, local int) (seen []int, err error) {
	switch {
	case len(gpus) == 0:
	case b.PerTask > 0:
		for i := range min(b.PerTask, len(gpus)) {
			seen = append(seen, gpus[(local*b.PerTask+i)%len(gpus)])
		}
		slices.Sort(seen)
	case b.TasksPerGPU > 0:
		seen = []int{gpus[local/b.TasksPerGPU%len(gpus)]}
	case b.Masks != nil:
		mask := b.Masks[local%len(b.Masks)]
		for i, gpu := range gpus {
			if mask>>i&1 == 1 {
				seen = append(seen, gpu)
			}
		}
		if seen == nil {
			return nil, fmt.Errorf("it gives a task none of the step's %d GPUs on its node, which count from 0", len(gpus))
		}
	default:
		seen = gpus
	}
	return seen, nil
}
