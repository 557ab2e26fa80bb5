package logs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/gate"
)

// ranksByTopology reports whether the ranks of a job's members don't follow from their indexes.
func ranksByTopology(spec *api.Job) bool {
	return jobspec.OptionsOf(spec).RanksByTopology && (len(spec.TaskGroups) > 1 || *spec.TaskGroups[0].Count > 1)
}

// readRanks corrects the ranks of the members at the indexes in which. It reads each rank from the
// file that the member's gate wrote, the only place that still has it. If a file can't be read, the
// member keeps the rank that follows from its index, and the user is told.
func (m *Merger) readRanks(ctx context.Context, namespace string, members []report.Member, which []int) {
	notes, _ := nomad.Each(ctx, which, func(ctx context.Context, i int) (note string, _ error) { // No failure ends the other reads.
		member := &members[i]
		rank, err := allocation{m.api, namespace, member.AllocID}.rank(ctx)
		if err != nil {
			return fmt.Sprintf("Earlier attempts may show the wrong ranks: read %s of allocation %.8s, which needs read-fs: %v",
				gate.PeersFile, member.AllocID, err), nil
		}
		member.Rank = rank
		return "", nil
	})
	if note := cmp.Or(notes...); note != "" && ctx.Err() == nil {
		m.outputLock.Lock()
		defer m.outputLock.Unlock()
		fmt.Fprintln(m.err, note)
	}
}

func (a allocation) rank(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	body, err := a.get(ctx, "cat", url.Values{"path": {"alloc/" + gate.PeersFile}})
	if err != nil {
		return 0, err
	}
	defer body.Close()
	var peers struct{ Self int }
	err = json.NewDecoder(body).Decode(&peers)
	return peers.Self, err
}
