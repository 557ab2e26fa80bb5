package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/localcluster"
	"caravan/internal/names"
)

var (
	byUUIDs    = map[string]string{"gang_gpu_ids": names.GPUIDsUUIDs}
	byOrdinals = map[string]string{"gang_gpu_ids": names.GPUIDsOrdinals}
	// sharingIPC makes members able to open each other's GPUs, so that their ordinals are not all 0.
	sharingIPC = map[string]string{"gang_gpu_ids": names.GPUIDsOrdinals, "gang_ipc": "shared"}

	numberList = regexp.MustCompile(`^\d+(,\d+)*$`)
)

// cudahold returns a command that takes a percentage of its share, and holds that for some seconds.
func (k *kit) cudahold(percent, seconds int) []string {
	return []string{k.tool("cudahold"), strconv.Itoa(percent), strconv.Itoa(seconds)}
}

// onWhole returns a request for one member with all of the cards.
func onWhole(command []string, meta map[string]string, cards ...card) request {
	return request{command: command, milli: names.WholeGPU * len(cards), cards: cards, meta: meta}
}

// onFraction returns a request for one member with a share of the card.
func onFraction(command []string, meta map[string]string, c card) request {
	return request{command: command, milli: c.fractionMilli(), cards: []card{c}, meta: meta}
}

func (k *kit) checkFingerprint(context.Context) (string, error) {
	cards := slices.DeleteFunc(slices.Clone(k.cards), func(c card) bool { return c.leftOut != "" })
	groups := k.node.NodeResources.Devices
	var problems []error
	if len(groups) != len(cards) {
		problems = append(problems, fmt.Errorf("the node offers %d GPUs, not %d", len(groups), len(cards)))
	}
	for _, c := range cards {
		if problem := localcluster.GPUProblem(k.node, c.uuid); problem != "" {
			problems = append(problems, fmt.Errorf("GPU %d takes no work: %s", c.index, problem))
			continue
		}
		attributes := groups[slices.IndexFunc(groups, func(g *api.NodeDeviceResource) bool { return g.Name == c.uuid })].Attributes
		model, memory := attributes[names.AttrModel], attributes[names.AttrMemory]
		// The two may round differently.
		if model == nil || model.String() != c.model || memory == nil || memory.IntVal == nil || !near(int(*memory.IntVal), c.memoryMiB, 1) {
			problems = append(problems, fmt.Errorf("GPU %d is offered as %v with %v, and nvidia-smi says %s with %d MiB", c.index, model, memory, c.model, c.memoryMiB))
		}
	}
	return "the node offers " + plural(len(cards), "healthy GPU") + " as nvidia-smi lists them", errors.Join(problems...)
}

func near(a, b, tolerance int) bool { return a-b <= tolerance && b-a <= tolerance }

// verifyGPUs runs a request, and checks that CUDA shows each member the GPUs that Nomad booked for it,
// in their order, and that the members together see the request's cards.
func (k *kit) verifyGPUs(ctx context.Context, r request) ([]member, error) {
	members, err := k.complete(ctx, r)
	if err != nil {
		return nil, err
	}
	var seen []string
	for _, m := range members {
		if m.get("sees") != m.get("booked") {
			return nil, fmt.Errorf("with CUDA_VISIBLE_DEVICES=%s CUDA shows %q, and %q was booked", m.get("ids"), m.get("sees"), m.get("booked"))
		}
		if r.meta["gang_gpu_ids"] == names.GPUIDsOrdinals && !numberList.MatchString(m.get("ids")) {
			return nil, fmt.Errorf("the task got no ordinals: CUDA_VISIBLE_DEVICES=%s; %s", m.get("ids"), m.lastWords())
		}
		if m.get("memory") == "refused" {
			return nil, errors.New("CUDA refused the task memory within its share")
		}
		seen = append(seen, m.all("sees")...)
	}
	slices.Sort(seen)
	if want := slices.Sorted(slices.Values(uuids(r.cards))); !slices.Equal(slices.Compact(seen), want) {
		return nil, fmt.Errorf("the job asked for %q, and CUDA shows it %q", want, seen)
	}
	return members, nil
}

// verifyEach runs cudahold on each card alone, and returns the values of CUDA_VISIBLE_DEVICES.
func (k *kit) verifyEach(ctx context.Context, s setup, meta map[string]string, cards []card) (ids []string, err error) {
	if err := k.use(ctx, s); err != nil {
		return nil, err
	}
	for _, c := range cards {
		members, err := k.verifyGPUs(ctx, onWhole(k.cudahold(1, 0), meta, c))
		if err != nil {
			return nil, fmt.Errorf("on GPU %d: %w", c.index, err)
		}
		ids = append(ids, members[0].get("ids"))
	}
	return ids, nil
}

func (k *kit) checkPinning(ctx context.Context) (string, error) {
	cards, err := k.usable(1)
	if err != nil {
		return "", err
	}
	if _, err = k.verifyEach(ctx, setup{}, byUUIDs, cards); err == nil && len(cards) > 1 {
		_, err = k.verifyGPUs(ctx, onWhole(k.cudahold(1, 0), byUUIDs, cards...))
	}
	return "CUDA shows each task exactly its own GPUs, on " + plural(len(cards), "GPU"), err
}

func (k *kit) checkIsolation(ctx context.Context) (string, error) {
	if !k.isolated() {
		return "", skipped("tasks are not isolated: " + k.lessIsolation)
	}
	cards, err := k.usable(1)
	if err == nil {
		err = k.use(ctx, setup{})
	}
	if err != nil {
		return "", err
	}
	const script = `if [ -e "$0" ]; then echo file seen; fi; unset CUDA_VISIBLE_DEVICES; exec "$@"`
	members, err := k.verifyGPUs(ctx, onWhole(append([]string{"/bin/sh", "-c", script, k.hiddenFile()}, k.cudahold(1, 0)...), byUUIDs, cards[len(cards)-1]))
	switch {
	case err != nil:
		return "", err
	case members[0].said("file"):
		return "", errors.New("an isolated task sees a file that was not unveiled")
	case len(k.cards) == 1:
		return "CUDA works in a task that can't see the host's files; there is no other GPU to hide", nil
	}
	return "a task sees neither the host's files nor, without CUDA_VISIBLE_DEVICES, other GPUs", nil
}

func (k *kit) checkOrdinals(ctx context.Context) (string, error) {
	cards, err := k.usable(1)
	if err != nil {
		return "", err
	}
	ids, err := k.verifyEach(ctx, setup{}, byOrdinals, cards)
	return describeOrdinals(cards, ids), err
}

func (k *kit) checkOrdinalsWithoutIsolation(ctx context.Context) (string, error) {
	cards, err := k.usable(1)
	if err != nil {
		return "", err
	}
	ids, err := k.verifyEach(ctx, setup{noIsolation: true}, byOrdinals, cards)
	return describeOrdinals(cards, ids), err
}

func describeOrdinals(cards []card, ids []string) string {
	var parts []string
	for i, id := range ids {
		parts = append(parts, fmt.Sprintf("GPU %d as %s", cards[i].index, id))
	}
	return "CUDA finds the booked " + strings.Join(parts, ", ")
}

func (k *kit) checkOrdinalsOfSeveral(ctx context.Context) (string, error) {
	cards, err := k.usable(2)
	if err == nil {
		err = k.use(ctx, setup{})
	}
	if err != nil {
		return "", err
	}
	one, err := k.verifyGPUs(ctx, onWhole(k.cudahold(1, 0), byOrdinals, cards...))
	if err != nil {
		return "", err
	}
	gang, err := k.verifyGPUs(ctx, request{command: k.cudahold(1, 0), members: 2, milli: names.WholeGPU, cards: cards[len(cards)-2:], meta: sharingIPC})
	if err != nil {
		return "", fmt.Errorf("with shared IPC: %w", err)
	}
	return fmt.Sprintf("right for a task with %s, and for members with shared IPC and %s and %s", one[0].get("ids"), gang[0].get("ids"), gang[1].get("ids")), nil
}
