package query

import (
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// enforcement returns the value of report.Holder.Enforcement: the strongest thing that keeps a task to its share.
func enforcement(s *state.State, node *nomad.Node, h holder) string {
	if h.Milli == names.WholeGPU {
		return "whole"
	}
	job := s.Jobs[h.alloc.Job].Job
	if job == nil {
		return "unenforced"
	}
	return enforcementOf(job.Driver(h.alloc.Group, h.Task), node.Attributes)
}

func enforcementOf(driver string, node map[string]string) string {
	container := (driver == "docker" || driver == "podman") && node[names.NodeAttrContainers] == "true"
	switch {
	case driver != names.Driver && !container:
	case node[names.NodeAttrHardLimit] == "ok":
		return "hard"
	case node[names.NodeAttrMPS] == "true" && !container:
		return "mps"
	case node[names.NodeAttrGuard] == "kill":
		return "guard"
	case node[names.NodeAttrGuard] == "warn":
		return "warn"
	}
	return "unenforced"
}
