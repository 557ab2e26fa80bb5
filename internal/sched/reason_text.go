package sched

import (
	"fmt"
	"math"
	"strings"

	"caravan/internal/names"
)

// maxNamed is the most names that a reason lists.
const maxNamed = 8

// joinFirstFew joins up to maxNamed names, and counts the rest.
func joinFirstFew(names []string, separator string) string {
	if len(names) <= maxNamed {
		return strings.Join(names, separator)
	}
	return fmt.Sprintf("%s%s%d more", strings.Join(names[:maxNamed], separator), separator, len(names)-maxNamed)
}

// durationText writes a length of time as Go's durations are written, such as "1h30m".
func durationText(length Seconds) string {
	var text strings.Builder
	for _, unit := range []struct {
		seconds Seconds
		name    string
	}{{3600, "h"}, {60, "m"}} {
		if n := math.Floor(length / unit.seconds); n > 0 {
			fmt.Fprintf(&text, "%.0f%s", n, unit.name)
			length -= n * unit.seconds
		}
	}
	if length > 0 || text.Len() == 0 {
		fmt.Fprintf(&text, "%.4gs", length)
	}
	return text.String()
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func gpuText(milli int64) string {
	if milli == names.WholeGPU {
		return "1 GPU"
	}
	return fmt.Sprintf("%g GPUs", toGPUs(milli))
}

// text describes what one member needs.
func (sh *shape) text() string {
	var needs []string
	for _, kind := range sh.kinds {
		switch {
		case kind.milli == names.WholeGPU:
			needs = append(needs, plural(kind.count, "GPU"))
		case kind.count == 1:
			needs = append(needs, fmt.Sprintf("%d milli", kind.milli))
		default:
			needs = append(needs, fmt.Sprintf("%d x %d milli", kind.count, kind.milli))
		}
	}
	if sh.distinctSet != 0 && len(sh.shares) == 1 {
		needs[0] += " on a GPU of its own"
	} else if sh.distinctSet != 0 {
		needs[len(needs)-1] += ", each on a GPU of its own"
	}
	if sh.resources.Cores > 0 {
		needs = append(needs, plural(int(sh.resources.Cores), "core"))
	}
	if sh.resources.CPU > 0 {
		needs = append(needs, fmt.Sprintf("%d MHz", sh.resources.CPU))
	}
	return strings.Join(append(needs, fmt.Sprintf("%d MiB", sh.resources.Memory)), ", ")
}
