package driver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"caravan/internal/booking"
	"caravan/internal/names"
)

// ordinals returns CUDA's number for each of the task's GPUs, or nil if it is to get UUIDs. counted
// has the UUIDs of the peers' GPUs on which those numbers depend.
func (d *Driver) ordinals(t *task, peerGPUs []booking.Booking) (numbers []int, counted []string) {
	wanted := d.config.GPUIDs
	if t.admission != nil {
		wanted = cmp.Or(t.admission.GPUIDs, wanted)
	}
	if wanted != names.GPUIDsOrdinals || len(t.Shares.GPUs) == 0 {
		return nil, nil
	}
	order, err := d.openableGPUs(t, peerGPUs)
	for _, gpu := range t.Shares.GPUs {
		numbers = append(numbers, slices.Index(order, gpu.UUID))
	}
	if err == nil && slices.Contains(numbers, -1) {
		err = errors.New("NVML doesn't list the task's GPUs")
	}
	if err != nil {
		// A wrong number would put the task on another's GPU, and a UUID is always right.
		d.emit(t, fmt.Sprintf("%s has UUIDs, as the GPUs' numbers are not certain: %v", names.EnvCUDADevices, err))
		return nil, nil
	}
	for _, gpu := range peerGPUs {
		if slices.Index(order, gpu.UUID) < slices.Max(numbers) {
			counted = append(counted, gpu.UUID)
		}
	}
	return numbers, counted
}

// openableGPUs returns the UUIDs of the GPUs that the task can open, which are those that CUDA counts,
// in CUDA's order. An entry that is no GPU of the task's or its peers' may be empty.
func (d *Driver) openableGPUs(t *task, peerGPUs []booking.Booking) ([]string, error) {
	gpus := booking.Merge(slices.Concat(t.Shares.GPUs, peerGPUs))
	simulated := gpus[0].Simulated
	var order []string
	switch {
	case len(t.Shares.Foreign) > 0:
		return nil, errors.New("NVIDIA's plugin booked one of them")
	case t.SeesAllGPUs() && t.UsesMPS():
		return nil, errors.New("MPS may number them its own way, and the task is not isolated")
	case t.SeesAllGPUs() && simulated:
		order = make([]string, gpus[len(gpus)-1].Index+1)
		for _, gpu := range gpus {
			order[gpu.Index] = gpu.UUID
		}
		return order, nil
	case t.SeesAllGPUs():
		return d.gpus.ByBus()
	}
	for _, gpu := range gpus {
		order = append(order, gpu.UUID)
	}
	// NVML's indexes usually follow the bus, so they serve while some other GPU keeps it from saying.
	if len(order) > 1 && !simulated {
		if all, err := d.gpus.ByBus(); err == nil {
			slices.SortStableFunc(order, func(a, b string) int { return slices.Index(all, a) - slices.Index(all, b) })
		}
	}
	return order, nil
}
