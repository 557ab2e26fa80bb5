package submit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// This file settles what depends on the nodes: -gpus all, and the memory of a member with GPUs.

const (
	// leastMemoryMiB is the default without GPUs, and the least with them.
	leastMemoryMiB = 1024
	// memoryPerGPUMiB is enough for CUDA's libraries, a few data loaders and a checkpoint on its way to disk.
	memoryPerGPUMiB = 16 << 10
	sizingTimeout   = 10 * time.Second
)

// resolveSize works out -gpus all and the default memory, for which it asks the controller about the
// nodes that suit the job. printing says that the jobspec is only printed, so that the user can still
// change it.
func (r *request) resolveSize(ctx context.Context, client *remote.Client, printing bool, warnings *jobs.Warnings) error {
	byDefault := r.memoryMiB == 0
	if byDefault {
		r.memoryMiB, r.memoryByDefault = leastMemoryMiB, true
	}
	if !r.allGPUs && (!byDefault || r.gpuMemoryMiB == 0 && scaledMemory(r.milli, memoryPerGPUMiB) == leastMemoryMiB) {
		return nil
	}
	shapes, err := r.nodeShapes(ctx, client)
	if r.allGPUs {
		if err != nil {
			return fmt.Errorf("-gpus all needs to know the nodes, so give a number: %w", err)
		}
		note, err := r.takeAllGPUs(shapes)
		if err != nil {
			return err
		}
		warnings.Print(note...)
		shapes = []report.NodeShape{shapes[0]}
		shapes[0].MemberMilli = r.milli
	}
	switch {
	case !byDefault:
	case err == nil:
		r.memoryMiB = defaultMemory(shapes)
	case printing:
		r.memoryMiB = scaledMemory(r.milli, memoryPerGPUMiB)
		warnings.Print(fmt.Sprintf("the default memory of %d MiB may be more than the nodes have, so check it: %v", r.memoryMiB, err))
	case !errors.Is(err, errInvalid):
		warnings.Print(fmt.Sprintf("each member gets only %d MiB of memory, so give -memory for more: %v", r.memoryMiB, err))
	}
	return nil
}

var errInvalid = errors.New("the job is invalid")

// nodeShapes returns the shapes of the nodes that suit the job. Without an error there is at least
// one.
func (r *request) nodeShapes(ctx context.Context, client *remote.Client) ([]report.NodeShape, error) {
	ctx, cancel := context.WithTimeout(ctx, sizingTimeout)
	defer cancel()
	probe := r.withoutDependencies()
	probe.count = 1
	job, err := parse(ctx, client, probe.hcl())
	if err != nil {
		return nil, err
	}
	switch plan, err := client.Plan(ctx, job); {
	case err != nil:
		return nil, err
	case len(plan.NodeShapes) > 0:
		return plan.NodeShapes, nil
	case plan.Verdict == "invalid":
		return nil, fmt.Errorf("%w: %s", errInvalid, plan.Reason)
	case plan.Verdict == "wait" && plan.Position == 0:
		return nil, errors.New("no node suits the job now")
	}
	return nil, errors.New("the controller is too old to describe the nodes")
}

// takeAllGPUs gives each member as many GPUs as the largest nodes have. A member with fewer could be
// placed on a larger node, and leave some of its GPUs idle.
func (r *request) takeAllGPUs(shapes []report.NodeShape) (notes []string, err error) {
	largest := shapes[0]
	r.milli = largest.GPUs * names.WholeGPU
	if len(shapes) == 1 {
		return nil, nil
	}
	kinds := make([]string, len(shapes))
	for i, shape := range shapes {
		kinds[i] = fmt.Sprintf("%d with %d", shape.Nodes, shape.GPUs)
	}
	differ := "the nodes differ in their GPUs (" + strings.Join(kinds, ", ") + ")"
	if r.gang && largest.Nodes < r.count {
		return nil, fmt.Errorf("-gpus all: %s, and too few of the largest are there for %d members: give a number, "+
			"or choose nodes with -pool or -gpu-model", differ, r.count)
	}
	return []string{fmt.Sprintf("%s, so -gpus all is %d, and only the largest will do: choose others with -pool or -gpu-model", differ, largest.GPUs)}, nil
}

// defaultMemory lets members fill the GPUs of any suitable node with half of its memory. The other half
// is for system jobs and work without GPUs, so a job fits wherever it would with leastMemoryMiB.
func defaultMemory(shapes []report.NodeShape) int {
	memory := scaledMemory(shapes[0].MemberMilli, memoryPerGPUMiB)
	for _, shape := range shapes {
		memory = min(memory, scaledMemory(shape.MemberMilli, min(memoryPerGPUMiB, shape.MemoryMiB/2/shape.GPUs)))
	}
	return memory
}

func scaledMemory(milli, perGPUMiB int) int {
	return max(leastMemoryMiB, milli*perGPUMiB/names.WholeGPU)
}
