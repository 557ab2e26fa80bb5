package query

import (
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/pin"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// sharedGPUWarnings returns one warning if two ranks share a GPU, in a gang that prefers different GPUs.
func sharedGPUWarnings(d *state.Description, members []report.Member) []string {
	if !d.Gang.DistinctOptional {
		return nil
	}
	// ranks has the members on each GPU. A member counts twice only if its shares are all of one task.
	ranks, sharedGPUs := map[string][]report.Member{}, []string(nil)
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
			ranks[share.UUID] = append(earlier, m)
			if len(earlier) == 1 {
				sharedGPUs = append(sharedGPUs, share.UUID)
			}
		}
	}
	if len(sharedGPUs) == 0 {
		return limitedGrowthWarnings(d, members)
	}
	first, second := ranks[sharedGPUs[0]][0], ranks[sharedGPUs[0]][1]
	who := fmt.Sprintf("members %d and %d", first.Rank, second.Rank)
	if first.Rank == second.Rank {
		who = fmt.Sprintf("two shares of member %d", first.Rank)
	}
	text := fmt.Sprintf("%s are on the same GPU, %s of %s", who, sharedGPUs[0], first.Node)
	if len(sharedGPUs) > 1 {
		text += fmt.Sprintf(", and %d GPUs in all are shared so", len(sharedGPUs))
	}
	return []string{text + `; NCCL refuses two ranks on one GPU: set gang_distinct_gpus = "true" to wait for different GPUs, ` +
		`or "false" if the job doesn't use NCCL` + olderNomadNote(d)}
}

// olderNomadNote ends a warning with the limit that the cluster's version of Nomad puts on the gang, if any.
func olderNomadNote(d *state.Description) string {
	limited := slices.ContainsFunc(d.Gang.Groups, func(g sched.Group) bool {
		return slices.ContainsFunc(g.Variants, func(v sched.Variant) bool { return v.DistinctPerNode > 0 })
	})
	if !limited || !d.Cluster.NoSlicePins() {
		return ""
	}
	return "; Nomad before " + pin.SlicePinsSince + " keeps a group's shares apart only if they are on different nodes, or larger than 500 milli"
}

// limitedGrowthWarnings returns one warning if an elastic group of fractions lacks members that it might have if they could share GPUs.
func limitedGrowthWarnings(d *state.Description, members []report.Member) []string {
	running := map[string]int{}
	for _, m := range members {
		running[m.Group]++
	}
	for i, group := range d.Spec.Groups {
		fractions := slices.ContainsFunc(group.Shares, func(s jobspec.Share) bool { return s.Milli < names.WholeGPU })
		if n := running[group.Name]; d.Gang.Groups[i].DistinctSet != 0 && fractions && group.Min > 0 && n > 0 && n < group.Count {
			return []string{fmt.Sprintf(`group %q has %d of its %d members, and gives each further one a GPU that no other has, as NCCL needs: `+
				`set gang_distinct_gpus = "false" if the job doesn't use NCCL`, group.Name, n, group.Count) + olderNomadNote(d)}
		}
	}
	return nil
}
