package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"caravan/internal/admission"
	"caravan/internal/names"
)

const (
	// The percentages of its share that a task takes. The smaller leaves room for CUDA's context.
	withinShare = 25
	pastShare   = 125
	// holdSeconds outlasts a check, and ends a task whose kit was killed.
	holdSeconds = 600
	// guardPatience is many times the guard's interval.
	guardPatience = 20 * time.Second
	// limitToleranceMiB allows for the driver's rounding of a limit.
	limitToleranceMiB = 64
)

// shareableIn starts a cluster with the setup, and returns a card for fractions.
func (k *kit) shareableIn(ctx context.Context, s setup) (card, error) {
	c, err := k.shareable()
	if err != nil {
		return c, err
	}
	return c, k.use(ctx, s)
}

// exceed runs a request that takes more than its share, and returns its member once that was refused
// the memory or has ended.
func (k *kit) exceed(ctx context.Context, r request) (member, error) {
	j, err := k.submit(ctx, r)
	if err != nil {
		return member{}, err
	}
	if _, err := j.await(ctx, patience, "take memory", func(m member) bool { return m.said("memory") || m.ended }); err != nil {
		return member{}, err
	}
	members, err := j.await(ctx, guardPatience, "be stopped", func(m member) bool { return m.get("memory") == "refused" || m.ended })
	switch {
	case errors.Is(err, errTimeout) && !inHostPIDNamespace() && (k.setup.noHardLimit || k.needHardLimit() != nil):
		return member{}, skipped("the guard didn't act, which is expected in a container, where NVML may give the host's process IDs")
	case errors.Is(err, errTimeout):
		return member{}, fmt.Errorf("a task held %d%% of its share for %s, and nothing stopped it", pastShare, guardPatience)
	case err != nil:
		return member{}, err
	case members[0].get("memory") == "refused":
		members, err = j.awaitLine(ctx, "done")
		if err != nil {
			return member{}, err
		}
	}
	return members[0], nil
}

func (k *kit) checkGuard(ctx context.Context) (string, error) {
	c, err := k.shareableIn(ctx, setup{noHardLimit: true})
	if err != nil {
		return "", err
	}
	neighbour, err := k.submit(ctx, onFraction(k.cudahold(withinShare, holdSeconds), nil, c))
	if err != nil {
		return "", err
	}
	if _, err := neighbour.await(ctx, patience, "hold memory", func(m member) bool { return m.get("memory") == "held" }); err != nil {
		return "", err
	}
	hog, err := k.exceed(ctx, onFraction(k.cudahold(pastShare, holdSeconds), nil, c))
	if err != nil {
		return "", err
	}
	if !strings.Contains(hog.event(admission.GuardKilled), " MiB") {
		return "", fmt.Errorf("the guard didn't kill a task past its share and give the figures: memory %q; %s", hog.get("memory"), hog.lastWords())
	}
	after, err := neighbour.look(ctx)
	if err == nil && after[0].ended {
		err = fmt.Errorf("the neighbour ended too; %s", after[0].lastWords())
	}
	return fmt.Sprintf("a task past its share of %d milli was killed, and its neighbour ran on", c.fractionMilli()), err
}

// needHardLimit returns the driver's reason for having no hard limit.
func (k *kit) needHardLimit() error {
	switch state := k.node.Attributes[names.NodeAttrHardLimit]; state {
	case "ok":
		return nil
	case "":
		return errors.New("the node lacks the attribute " + names.NodeAttrHardLimit)
	default:
		return skipped("this node has no hard limit: " + state)
	}
}

func (k *kit) checkHardLimit(ctx context.Context) (string, error) {
	if err := k.needHardLimit(); err != nil {
		return "", err
	}
	c, err := k.shareableIn(ctx, setup{})
	if err != nil {
		return "", err
	}
	if _, err := k.verifyGPUs(ctx, onFraction(k.cudahold(withinShare, 0), nil, c)); err != nil {
		return "", err
	}
	hog, err := k.exceed(ctx, onFraction(k.cudahold(pastShare, holdSeconds), nil, c))
	if err != nil {
		return "", err
	}
	return judgeHardLimit(hog)
}

// judgeHardLimit looks at a member that asked for more than its share.
func judgeHardLimit(hog member) (string, error) {
	share, total := hog.number("share"), hog.number("total")
	switch {
	case hog.get("memory") != "refused":
		return "", fmt.Errorf("memory past the share was not refused; %s", hog.lastWords())
	case share == 0 || !near(total, share, limitToleranceMiB):
		return "", fmt.Errorf("CUDA gives %d MiB as the total, and the share is %d MiB", total, share)
	}
	return fmt.Sprintf("memory past a share of %d MiB was refused, and CUDA gives %d MiB as the total", share, total), nil
}

func (k *kit) checkMPS(ctx context.Context) (string, error) {
	if _, err := exec.LookPath(mpsControl); err != nil {
		return "", skipped(mpsControl + " is not on PATH")
	}
	// Without the hard limit, a refusal can only be MPS's.
	c, err := k.shareableIn(ctx, setup{mps: true, noHardLimit: true})
	if err != nil {
		return "", err
	}
	whole, err := k.verifyGPUs(ctx, onWhole(k.cudahold(1, 0), byUUIDs, c))
	if err != nil {
		return "", err
	}
	all, capped := whole[0].number("processors"), 0
	namings := []map[string]string{byUUIDs}
	if k.isolated() { // Without isolation, the driver gives MPS's clients no ordinals.
		namings = append(namings, byOrdinals)
	}
	for _, naming := range namings {
		within, err := k.verifyGPUs(ctx, onFraction(k.cudahold(withinShare, 0), naming, c))
		if err != nil {
			return "", err
		}
		// MPS rounds a limit to what the GPU can divide.
		if capped = within[0].number("processors"); capped > all/2 {
			return "", fmt.Errorf("a share of %d milli has %d of %d processors", c.fractionMilli(), capped, all)
		}
		past, err := k.complete(ctx, onFraction(k.cudahold(pastShare, 0), naming, c))
		if err != nil {
			return "", err
		}
		if past[0].get("memory") != "refused" {
			return "", fmt.Errorf("with %s, MPS gave a task %d%% of its share of memory", naming["gang_gpu_ids"], pastShare)
		}
	}
	return fmt.Sprintf("a share of %d milli has %d of %d processors, and is refused memory past it", c.fractionMilli(), capped, all), nil
}
