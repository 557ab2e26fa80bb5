package loop

import (
	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/nomad"
)

// Domains implements life.Topology.
func (v View) Domains(node *nomad.Node) []string {
	levels := v.c.config.Levels
	// The last level is the node itself.
	domains := make([]string, len(levels)-1)
	for i := range domains {
		domains[i], _ = fit.Resolve(levels[i].Attribute, node)
	}
	return domains
}
