package fit

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/names"
)

// deviceBlock is what one device block of a jobspec asks for.
type deviceBlock struct {
	// Count is the number of shares. Their size is either Milli or MemoryMiB.
	Count, Milli, MemoryMiB int
	// Name, if set, must be the GPU's model or its UUID.
	Name        string
	Constraints []*api.Constraint
	// ForNvidiaPlugin says that the block was written for NVIDIA's plugin.
	ForNvidiaPlugin bool
	// UnderOurDriver says that our driver runs the block's task.
	UnderOurDriver bool
	// Affinities has the block's affinities if they take precedence over the placement policy.
	Affinities []*api.Affinity
	// MinMembers is the least number of members with which the group can start. It is set only if
	// the block needsOneModel.
	MinMembers int
}

func deviceBlocksOf(group *jobspec.Group) []deviceBlock {
	var blocks []deviceBlock
	for i, share := range group.Shares {
		if startsBlock := share.Block == i; startsBlock {
			block := deviceBlock{
				Milli: share.Milli, MemoryMiB: share.MemoryMiB, Name: share.Name, Constraints: share.Constraints, ForNvidiaPlugin: share.Converted,
				UnderOurDriver: slices.ContainsFunc(group.Source.Tasks, func(t *api.Task) bool { return t.Name == share.Task && t.Driver == names.Driver }),
			}
			if group.FollowsAffinities(share) {
				block.Affinities = share.Affinities
			}
			blocks = append(blocks, block)
		}
		block := &blocks[len(blocks)-1]
		block.Count++
		if block.needsOneModel() {
			block.MinMembers = cmp.Or(group.Min, group.Count)
		}
	}
	return blocks
}

// needsOneModel reports whether all of a block's GPUs must be of one model. They are under NVIDIA's
// plugin, since Nomad fills a block from one device group.
func (b deviceBlock) needsOneModel() bool { return b.ForNvidiaPlugin && b.Count > 1 }
