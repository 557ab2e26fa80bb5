package act

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
)

// checkVolumes reports whether the volumes that the fit check doesn't know of are there, and notes
// an objection if one isn't. It returns the CSI plugins that each group needs.
func (q *inquiry) checkVolumes(ctx context.Context) (plugins map[int][]string, ok bool, err error) {
	plugins = map[int][]string{}
	for i, group := range q.Job.Spec().Groups {
		for _, name := range slices.Sorted(maps.Keys(group.Source.Volumes)) {
			request := group.Source.Volumes[name]
			for _, source := range sourcesOf(request, q.plan.Groups[i].Count) {
				plugin, problem, err := q.checkVolume(ctx, request.Type, source)
				if err != nil {
					return nil, false, err
				}
				if problem != "" {
					q.suspend(i, 0, ": "+problem)
					return nil, false, nil
				}
				if plugin != "" && !slices.Contains(plugins[i], plugin) {
					plugins[i] = append(plugins[i], plugin)
				}
			}
		}
	}
	return plugins, true, nil
}

// sourcesOf names the volumes that so many members mount for one volume block.
func sourcesOf(request *api.VolumeRequest, members int) []string {
	var sources []string
	for i := range members {
		if !request.PerAlloc {
			return []string{request.Source}
		}
		sources = append(sources, fmt.Sprintf("%s[%d]", request.Source, i))
	}
	return sources
}

func (q *inquiry) checkVolume(ctx context.Context, kind, source string) (plugin, problem string, err error) {
	if kind != "csi" {
		if !slices.ContainsFunc(q.Job.Description.Cluster.Nodes, func(node *nomad.Node) bool { return node.HostVolumes[source] != nil }) {
			problem = fmt.Sprintf("no node has the host volume %q", source)
		}
		return "", problem, nil
	}
	volume, err := q.client.CSIVolume(ctx, q.Job.Key.Namespace, source)
	switch {
	case err != nil:
		return "", "", err
	case volume == nil:
		return "", fmt.Sprintf("namespace %q has no CSI volume %q", q.Job.Key.Namespace, source), nil
	case !volume.Schedulable:
		return "", fmt.Sprintf("Nomad can't schedule the CSI volume %q, whose plugin %q is healthy on %d of %d nodes",
			source, volume.PluginID, volume.NodesHealthy, volume.NodesExpected), nil
	}
	return volume.PluginID, "", nil
}

// checkPlugins reports whether the members' nodes run their groups' CSI plugins, and notes those that don't.
func (q *inquiry) checkPlugins(plugins map[int][]string) bool {
	ok := true
	for _, m := range q.Members {
		node := q.node(m.Node)
		for _, plugin := range plugins[m.Group] {
			if info := node.CSINodePlugins[plugin]; info == nil || !info.Healthy {
				q.exclude(m.Group, node.ID, fmt.Sprintf("without a healthy CSI plugin %q", plugin))
				ok = false
			}
		}
	}
	return ok
}
