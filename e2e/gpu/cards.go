package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"caravan/internal/gpu"
	"caravan/internal/localcluster"
	"caravan/internal/names"
)

const (
	// busyMiB is the device plugin's default for memory that others may hold.
	busyMiB = 1024
	// A check's share is about shareMiB, but at most mostMilli, so that two fit beside an excess.
	shareMiB  = 4096
	mostMilli = 400
)

// card is a GPU as nvidia-smi sees it, which shares no code with ours.
type card struct {
	index               int
	uuid, model, driver string
	memoryMiB, usedMiB  int
	// shareable is false in a compute mode that allows one process at most.
	shareable bool
	// leftOut says why the checks don't use the GPU.
	leftOut string
}

func (c card) fractionMilli() int {
	return min(mostMilli, (shareMiB*names.WholeGPU+c.memoryMiB-1)/c.memoryMiB)
}

// findCards lists the GPUs, and marks those that are not ours to use.
func (k *kit) findCards(ctx context.Context) error {
	probed, err := localcluster.FindGPUs(ctx, k.programs)
	if err != nil {
		return fmt.Errorf("they need an NVIDIA GPU and its driver: %w", err)
	}
	if k.cards, err = askNvidiaSMI(ctx); err != nil {
		return err
	}
	for i := range k.cards {
		c := &k.cards[i]
		if at := slices.IndexFunc(probed, func(p gpu.Probed) bool { return p.UUID == c.uuid }); at >= 0 {
			c.leftOut = probed[at].LeftOut
		}
		if c.usedMiB >= busyMiB && !k.useBusy {
			c.leftOut = cmp.Or(c.leftOut, fmt.Sprintf("other programs hold %d MiB of it; see -use-busy", c.usedMiB))
		}
	}
	return localcluster.RequireOne(k.offer())
}

// offer returns the cards in the form that makes a node of them.
func (k *kit) offer() []gpu.Probed {
	var gpus []gpu.Probed
	for _, c := range k.cards {
		gpus = append(gpus, gpu.Probed{Index: c.index, UUID: c.uuid, LeftOut: c.leftOut})
	}
	return gpus
}

func askNvidiaSMI(ctx context.Context) ([]card, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=index,uuid,name,driver_version,memory.total,memory.used,compute_mode", "--format=csv,noheader,nounits")
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("ask nvidia-smi for the GPUs: %w %s", err, output)
	}
	return parseCards(string(output))
}

func parseCards(table string) ([]card, error) {
	reader := csv.NewReader(strings.NewReader(table))
	reader.TrimLeadingSpace, reader.FieldsPerRecord = true, 7
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("read the output of nvidia-smi: %w", err)
	}
	if len(rows) == 0 {
		return nil, errors.New("nvidia-smi lists no GPU")
	}
	var cards []card
	for _, row := range rows {
		c := card{uuid: row[1], model: row[2], driver: row[3], shareable: row[6] != "Exclusive_Process" && row[6] != "Prohibited"}
		// A figure that a GPU lacks is "[N/A]". One without memory of its own shares the host's.
		c.index, _ = strconv.Atoi(row[0])
		c.usedMiB, _ = strconv.Atoi(row[5])
		if c.memoryMiB, _ = strconv.Atoi(row[4]); c.memoryMiB == 0 {
			c.memoryMiB = hostMiB()
		}
		cards = append(cards, c)
	}
	return cards, nil
}

func hostMiB() int {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // It fails only for a bad address.
	return int(info.Totalram * uint64(info.Unit) >> 20)
}

// usable returns at least so many cards that took work when the first cluster started.
func (k *kit) usable(least int) ([]card, error) {
	cards := slices.DeleteFunc(slices.Clone(k.cards), func(c card) bool {
		return c.leftOut != "" || localcluster.GPUProblem(k.node, c.uuid) != ""
	})
	if len(cards) < least {
		return nil, skipped(fmt.Sprintf("it needs %s, and %d can be used", plural(least, "healthy GPU"), len(cards)))
	}
	return cards, nil
}

// shareable returns the last card that takes fractions. A mistake in numbering is least likely to hit that.
func (k *kit) shareable() (card, error) {
	cards, err := k.usable(1)
	if err != nil {
		return card{}, err
	}
	for _, c := range slices.Backward(cards) {
		if c.shareable {
			return c, nil
		}
	}
	return card{}, skipped("the compute mode of every GPU rules out fractions")
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
