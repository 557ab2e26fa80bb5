package rounds

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/sim/rounds/engine"
	"caravan/gangctl/internal/sim/rounds/gavel"
	"caravan/internal/placement"
)

const (
	defaultPerServer = 8
	maxModels        = 16
)

// parseCluster returns the models that have GPUs, in the order given.
func parseCluster(table *gavel.Table, cluster, perServer string) ([]engine.Model, error) {
	counts, err := parseCounts(table, cluster, 0, gavel.MaxGPUs)
	if err != nil {
		return nil, fmt.Errorf("-cluster: %w", err)
	}
	size, sizes := defaultPerServer, []modelCount(nil)
	if strings.Contains(perServer, "=") {
		sizes, err = parseCounts(table, perServer, 1, placement.MaxGPUs)
	} else {
		size, err = parseCount(perServer, 1, placement.MaxGPUs)
	}
	if err != nil {
		return nil, fmt.Errorf("-gpus-per-server: %w", err)
	}
	var models []engine.Model
	for _, c := range counts {
		m := engine.Model{Name: c.model, GPUs: c.count, PerServer: size}
		if i := indexOf(sizes, c.model); i >= 0 {
			m.PerServer = sizes[i].count
		}
		if m.GPUs > 0 {
			models = append(models, m)
		}
	}
	if len(models) == 0 || len(models) > maxModels {
		return nil, fmt.Errorf("-cluster must have GPUs of 1 to %d models, not %d", maxModels, len(models))
	}
	return models, nil
}

type modelCount struct {
	model string
	count int
}

func indexOf(counts []modelCount, model string) int {
	return slices.IndexFunc(counts, func(c modelCount) bool { return c.model == model })
}

func parseCounts(table *gavel.Table, text string, least, most int) ([]modelCount, error) {
	var counts []modelCount
	for field := range strings.SplitSeq(text, ",") {
		name, number, ok := strings.Cut(field, "=")
		if !ok {
			return nil, fmt.Errorf("expected MODEL=GPUS, such as v100=8, not %q", field)
		}
		model, err := table.Model(strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		if indexOf(counts, model) >= 0 {
			return nil, fmt.Errorf("%s is given twice", model)
		}
		count, err := parseCount(number, least, most)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", model, err)
		}
		counts = append(counts, modelCount{model, count})
	}
	return counts, nil
}

func parseCount(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("expected a number of GPUs from %d to %d, not %q", least, most, text)
	}
	return n, nil
}
