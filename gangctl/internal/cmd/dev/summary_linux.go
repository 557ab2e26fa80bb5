package dev

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/localcluster"
	"caravan/internal/names"
)

// summary describes a cluster that has started.
func (p plan) summary(ctx context.Context, cluster *localcluster.Cluster) (string, error) {
	node, _, err := cluster.API.Nodes().Info(cluster.Nodes[0].ID, new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return "", fmt.Errorf("read %s: %w", cluster.Nodes[0].Name, err)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n  Nodes       %d\n", len(cluster.Nodes))
	if p.realGPUs == nil {
		spec := p.cluster.Nodes[0]
		fmt.Fprintf(&text, "  GPUs        %d simulated %s on each\n", spec.GPUs, spec.GPUModel)
	} else {
		fmt.Fprintf(&text, "  Memory      %d MiB\n", node.NodeResources.Memory.MemoryMB)
		p.printRealGPUs(&text, node)
	}
	if p.isolation.isOn() {
		fmt.Fprintf(&text, "  Isolation   %s; tasks run as %s\n", node.Attributes[names.NodeAttrIsolation], p.isolation.user.Username)
		for _, entry := range p.isolation.unveil {
			fmt.Fprintf(&text, "  Unveiled    %s\n", entry)
		}
		if len(p.isolation.unveil) == 0 {
			fmt.Fprintln(&text, "  Unveiled    nothing; for your Python and your code, add -unveil rx:PREFIX -unveil rw:.")
		}
	}
	if p.cluster.Proxy {
		fmt.Fprintf(&text, "  Proxy       %s (NOMAD_ADDR: jobs need no hold here)\n", cluster.Controllers[0].ProxyAddress)
		fmt.Fprintf(&text, "  Nomad       %s (CARAVAN_NOMAD_ADDR: Nomad itself)\n", cluster.Servers[0].Address)
	} else {
		fmt.Fprintf(&text, "  Nomad       %s\n", cluster.Servers[0].Address)
	}
	for _, controller := range cluster.Controllers {
		fmt.Fprintf(&text, "  Controller  %s\n", controller.Address)
	}
	if len(cluster.Controllers) > 0 {
		fmt.Fprintf(&text, "  Dashboard   %s/ui/\n", cluster.Controllers[0].Address)
	}
	fmt.Fprintf(&text, "  Logs        %s\n\n", cluster.LogDir())
	return text.String(), nil
}

func (p plan) printRealGPUs(w io.Writer, node *api.Node) {
	usedByOthers := false
	for _, g := range p.realGPUs {
		fmt.Fprintf(w, "  GPU %-7d %s\n", g.Index, strings.TrimSpace(g.Model+" "+g.UUID+" "+gpuState(g.LeftOut, node, g.UUID)))
		usedByOthers = usedByOthers || strings.Contains(localcluster.GPUProblem(node, g.UUID), "outside Nomad's bookings")
	}
	if usedByOthers {
		fmt.Fprintln(w, "              To use a GPU that other programs use too, add -foreign-memory off.")
	}
}

func gpuState(leftOut string, node *api.Node, uuid string) string {
	if leftOut != "" {
		return "is left out: " + leftOut
	}
	if problem := localcluster.GPUProblem(node, uuid); problem != "" {
		return "takes no work: " + problem
	}
	return ""
}
