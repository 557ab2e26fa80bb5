package metrics

import "caravan/internal/names"

// addUse adds the tasks' use of their GPUs. Where no task has a sample, the GPUs in use have no value, and never 0.
func (all *Gauges) addUse(s *State) {
	inUse := all.new("caravan_gpus_in_use", "GPUs' worth of work that tasks with samples do. Absent where none has any.", "pool", "model")
	unknown := all.new("caravan_gpus_use_unknown", "Booked GPUs whose use is unknown, fractions added up.", "pool", "model")
	idle := all.new("caravan_queue_idle_gpus", "GPUs of the jobs that have been idle for longer than their queue allows.", "queue")
	for _, gpu := range s.GPUs {
		unknown.add(0, gpu.Pool, gpu.Model)
		for _, holder := range gpu.Holders {
			if holder.UsePercent == nil {
				unknown.add(float64(holder.Milli)/names.WholeGPU, gpu.Pool, gpu.Model)
			} else {
				inUse.add(*holder.UsePercent/100, gpu.Pool, gpu.Model)
			}
		}
	}
	for _, queue := range s.Queues {
		idle.add(0, queue.Name)
	}
	for _, job := range s.Jobs {
		if job.IdleGPUMilli > 0 {
			idle.add(float64(job.IdleGPUMilli)/names.WholeGPU, job.Queue)
		}
	}
}
