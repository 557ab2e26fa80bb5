package query

import (
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// sharedGPUWarnings has one if ranks that would rather be on different GPUs are on the same.
func sharedGPUWarnings(d *state.Description, members []report.Member) []string {
	if !d.Gang.DistinctOptional {
		return nil
	}
	// ranks has the members on each GPU. One counts twice only if its shares are all of one task.
	ranks, crowded := map[string][]report.Member{}, []string(nil)
	for _, m := range members {
		group := d.Spec.GroupIndex(m.Group)
		if group < 0 || d.Gang.Groups[group].DistinctSet == 0 {
			continue
		}
		shares := d.Spec.Groups[group].Shares
		oneTask := d.Spec.Groups[group].SharesOf(shares[0].Task) == len(shares)
		for _, share := range m.GPUs {
			earlier := ranks[share.UUID]
			if len(earlier) > 0 && earlier[len(earlier)-1].Rank == m.Rank && !oneTask {
				continue
			}
			if ranks[share.UUID] = append(earlier, m); len(earlier) == 1 {
				crowded = append(crowded, share.UUID)
			}
		}
	}
	if len(crowded) == 0 {
		return keptSmallWarnings(d, members)
	}
	first, second := ranks[crowded[0]][0], ranks[crowded[0]][1]
	who := fmt.Sprintf("members %d and %d", first.Rank, second.Rank)
	if first.Rank == second.Rank {
		who = fmt.Sprintf("two shares of member %d", first.Rank)
	}
	text := fmt.Sprintf("%s are on the same GPU, %s of %s", who, crowded[0], first.Node)
	if len(crowded) > 1 {
		text += fmt.Sprintf(", and %d GPUs in all are shared so", len(crowded))
	}
	return []string{text + `; NCCL refuses two ranks on one GPU: set gang_distinct_gpus = "true" to wait for different GPUs, ` +
		`or "false" if the job doesn't use NCCL`}
}

// keptSmallWarnings has one if an elastic group of fractions lacks members that it might have if they could share GPUs.
func keptSmallWarnings(d *state.Description, members []report.Member) []string {
	running := map[string]int{}
	for _, m := range members {
		running[m.Group]++
	}
	for i, group := range d.Spec.Groups {
		fractions := slices.ContainsFunc(group.Shares, func(s jobspec.Share) bool { return s.Milli < names.WholeGPU })
		if n := running[group.Name]; d.Gang.Groups[i].DistinctSet != 0 && fractions && group.Min > 0 && n > 0 && n < group.Count {
			return []string{fmt.Sprintf(`group %q has %d of its %d members, and gives each further one a GPU that no other has, as NCCL needs: `+
				`set gang_distinct_gpus = "false" if the job doesn't use NCCL`, group.Name, n, group.Count)}
		}
	}
	return nil
}
