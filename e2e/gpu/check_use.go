package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// usePatience allows for several of the controller's samples.
const usePatience = 90 * time.Second

// checkTorchUse runs a busy and a resting task on one GPU, whose use the controller must tell apart.
func (k *kit) checkTorchUse(ctx context.Context) (string, error) {
	if k.torchOnCPU {
		return "", skipped("NVML has no samples of work on the CPU")
	}
	c, err := k.torchCard(ctx)
	if err != nil {
		return "", err
	}
	var jobs []*job
	for _, task := range []string{"keep-busy", "rest"} {
		j, err := k.submit(ctx, k.torch(task, onFraction(nil, nil, c)))
		if err == nil {
			_, err = j.awaitLine(ctx, "loaded")
		}
		if err != nil {
			return "", err
		}
		jobs = append(jobs, j)
	}
	var seen string
	err = poll(ctx, usePatience, func() (apart bool, _ error) {
		seen, apart = judgeUse(usePercent(jobs[0].statusJSON(ctx)), usePercent(jobs[1].statusJSON(ctx)))
		return apart, nil
	})
	switch {
	case errors.Is(err, errTimeout) && !inHostPIDNamespace():
		return "", skipped(seen + ", which is expected in a container, where NVML may give the host's process IDs")
	case err != nil:
		return "", fmt.Errorf("%s: %w", seen, err)
	}
	return seen + k.where(), nil
}

// usePercent returns the use of the only share in a job's status, or nil.
func usePercent(status []byte) *float64 {
	var job struct {
		Members []struct {
			GPUs []struct {
				UsePercent *float64 `json:"use_percent"`
			}
		}
	}
	if json.Unmarshal(status, &job) != nil || len(job.Members) == 0 || len(job.Members[0].GPUs) == 0 {
		return nil
	}
	return job.Members[0].GPUs[0].UsePercent
}

func judgeUse(busy, resting *float64) (seen string, apart bool) {
	if busy == nil || resting == nil {
		return "the use of a task is unknown", false
	}
	return fmt.Sprintf("a busy task uses %.0f%% of a GPU, and one that rests beside it %.0f%%", *busy, *resting), *busy >= 30 && *resting <= 1
}
