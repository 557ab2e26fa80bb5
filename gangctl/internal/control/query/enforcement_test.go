package query

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/internal/names"
)

func TestEnforcementNamesWhatHoldsForEachDriver(t *testing.T) {
	node := map[string]string{}
	for _, step := range []struct{ attribute, value, ours, container string }{
		{names.NodeAttrGuard, "off", "unenforced", "unenforced"},
		{names.NodeAttrGuard, "warn", "warn", "unenforced"},
		{names.NodeAttrContainers, "true", "warn", "warn"},
		{names.NodeAttrGuard, "kill", "guard", "guard"},
		{names.NodeAttrHardLimit, "it needs NVIDIA's driver 615 or later", "guard", "guard"},
		{names.NodeAttrMPS, "true", "mps", "guard"},
		{names.NodeAttrHardLimit, "ok", "hard", "hard"},
		{names.NodeAttrContainers, "false", "hard", "unenforced"},
	} {
		node[step.attribute] = step.value
		for driver, want := range map[string]string{names.Driver: step.ours, "docker": step.container, "podman": step.container, "raw_exec": "unenforced"} {
			assert.Equal(t, want, enforcementOf(driver, node), "%s with %v", driver, node)
		}
	}
}
