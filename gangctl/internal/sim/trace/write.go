package trace

import (
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Cell escapes text for a CSV file, so that a spreadsheet doesn't run it as a formula.
func Cell(text string) string {
	if text != "" && strings.ContainsRune("=+-@\t\r", rune(text[0])) {
		return "'" + text
	}
	return text
}

func decimal[T int | int64 | float64](value T) string {
	return strconv.FormatFloat(float64(value), 'f', -1, 64)
}

// WriteNodes writes what ReadNodes reads.
func WriteNodes(w io.Writer, nodes []Node) error {
	labelSet := map[string]string{}
	for _, n := range nodes {
		maps.Copy(labelSet, n.Labels)
	}
	labels := slices.Sorted(maps.Keys(labelSet))
	rows := [][]string{append([]string{colNode, colCPU, colMemory, colNodeGPUs, colModel}, labels...)}
	for _, n := range nodes {
		models := n.GPUs
		if one := slices.Compact(slices.Clone(models)); len(one) == 1 {
			models = one
		}
		cells := []string{Cell(n.Name), decimal(min(n.CPU, maxAmount)), decimal(min(n.Memory, maxAmount)), decimal(len(n.GPUs)), Cell(strings.Join(models, "|"))}
		for _, label := range labels {
			cells = append(cells, Cell(n.Labels[label]))
		}
		rows = append(rows, cells)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// WriteJobs writes what ReadJobs reads, but for the throughputs and the use.
func WriteJobs(w io.Writer, jobs []Job) error {
	rows := [][]string{{
		colName, colCPU, colMemory, colGPUs, colMilli, colSpec, colCreated, colDeleted,
		colMembers, colNamespace, colQueue, colPriority, colWalltime, colTopology,
		colMovable, colUser,
	}}
	for _, j := range jobs {
		rows = append(rows, []string{
			Cell(j.Name), decimal(j.CPU), decimal(j.Memory), decimal(j.GPUs), decimal(j.Milli), Cell(strings.Join(j.Models, "|")),
			decimal(j.Arrival), decimal(j.Arrival + j.Duration),
			decimal(j.Members), Cell(j.Namespace), Cell(j.Queue), decimal(j.Priority), decimal(j.Walltime), Cell(j.Topology),
			mobilityText[j.Mobility], Cell(j.User),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
