package fit_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
)

func TestDeviceConstraintOperators(t *testing.T) {
	node := readyNode("n", "Tesla T4")
	node.GPUs[0].SetAttributes(map[string]*api.Attribute{
		"memory":    {IntVal: new(int64(4096)), Unit: "MiB"},
		"power":     {IntVal: new(int64(70)), Unit: "W"},
		"clock":     {FloatVal: new(1.5), Unit: "GHz"},
		"bandwidth": {IntVal: new(int64(16000)), Unit: "MB/s"},
		"cores":     {IntVal: new(int64(40))},
		"ecc":       {BoolVal: new(true)},
		"driver":    {StringVal: new("550.54.15")},
		"features":  {StringVal: new("fp16, int8")},
	})
	c := clusterOf(node)
	for _, test := range []struct {
		attribute, operator, value string
		allowed                    bool
	}{
		{"${device.vendor}", "=", "nvidia", true},
		{"${device.type}", "=", "gpu", true},
		{"${device.model}", "=", "Tesla T4", true},
		{"${device.model}", "=", "T4", false},
		{"${device.model}", "!=", "A100", true},
		{"${device.model}", "not", "Tesla T4", false},
		{"${device.model}", "regexp", "T4$", true},
		{"${device.model}", "regexp", "^T4", false},
		{"${device.model}", "set_contains_any", "A100, Tesla T4", true},
		{"${device.attr.features}", "set_contains", "int8,fp16", true},
		{"${device.attr.features}", "set_contains", "int8,fp8", false},

		// Units are converted within their base unit, and only there.
		{"${device.attr.memory}", ">", "3.5 GiB", true},
		{"${device.attr.memory}", "=", "4GiB", true},
		{"${device.attr.memory}", "<", "4 GiB", false},
		{"${device.attr.memory}", ">", "4 GB", true},
		{"${device.attr.memory}", "<", "4.3 GB", true},
		{"${device.attr.memory}", ">", "4000000 kB", true},
		{"${device.attr.memory}", ">", "4000000 KB", true},
		{"${device.attr.memory}", "<=", "1 TiB", true},
		{"${device.attr.memory}", ">", "1", false},
		{"${device.attr.memory}", ">", "1 gib", false},
		{"${device.attr.memory}", ">", "1 MiB/s", false},
		{"${device.attr.memory}", "!=", "1 W", false},
		{"${device.attr.bandwidth}", "=", "16 GB/s", true},
		{"${device.attr.bandwidth}", ">=", "16 GiB/s", false},
		{"${device.attr.clock}", "=", "1500 MHz", true},
		{"${device.attr.power}", "<", "0.1 kW", true},
		{"${device.attr.power}", ">", "100 mW", true},
		{"${device.attr.power}", ">", "100 MW", false},
		{"8 GiB", ">", "${device.attr.memory}", true},

		{"${device.attr.cores}", ">", "9", true},
		{"${device.attr.cores}", "=", "40.0", true},
		{"${device.attr.cores}", "regexp", "^4", false},
		{"${device.attr.cores}", "version", ">= 39.1", true},
		{"${device.attr.ecc}", "=", "true", true},
		{"${device.attr.ecc}", "!=", "true", false},
		{"${device.attr.driver}", "version", ">= 535", true},
		{"${device.attr.driver}", "semver", "< 550.54.0", false},

		{"${device.attr.ecc}", "is_set", "", true},
		{"${device.attr.ecc}", "is_not_set", "", false},
		{"${device.attr.missing}", "is_set", "", false},
		{"${device.attr.missing}", "is_not_set", "", true},
		{"${device.attr.missing}", "!=", "1", true},
		{"${device.attr.missing}", "<", "1", false},
		// A device block can't see the attributes of the node.
		{"${node.datacenter}", "=", "dc1", false},
	} {
		group := groupOf(t, c, deviceTask("nvidia/gpu", 1, api.NewConstraint(test.attribute, test.operator, test.value)))
		assert.Equal(t, test.allowed, len(allowedGPUs(c, group.Variants[0])) == 1, "%s %s %s", test.attribute, test.operator, test.value)
	}
}

func TestADeviceBlockSelectsGPUsByNameAndByID(t *testing.T) {
	c := clusterOf(readyNode("a", "T4", "T4", "A100"), readyNode("b", "T4"))
	ids := func(operator, value string) []*api.Constraint {
		return []*api.Constraint{api.NewConstraint("${device.ids}", operator, value)}
	}
	for _, test := range []struct {
		name, device string
		constraints  []*api.Constraint
		allowed      []string
	}{
		{"a type", "gpu", nil, []string{"a0", "a1", "a2", "b0"}},
		{"a model", "nvidia/gpu/T4", nil, []string{"a0", "a1", "b0"}},
		{"an unknown model", "nvidia/gpu/V100", nil, nil},
		{"a UUID, as our plugin names its groups", "nvidia/milligpu/a1", nil, []string{"a1"}},
		{"our own type", "nvidia/milligpu", []*api.Constraint{api.NewConstraint("${device.type}", "=", "milligpu")}, []string{"a0", "a1", "a2", "b0"}},
		{"the IDs contain one", "nvidia/gpu", ids("set_contains", "a1"), []string{"a1"}},
		{"the IDs contain two", "nvidia/gpu", ids("set_contains", "a0,a1"), []string{"a0", "a1"}},
		{"the IDs of one model can't contain those of two", "nvidia/gpu", ids("set_contains", "a0,a2"), nil},
		{"the IDs contain any", "nvidia/gpu", ids("set_contains_any", "a1,a2,b0"), []string{"a1", "a2", "b0"}},
		{"the ID is one", "nvidia/gpu", ids("=", "a1"), []string{"a1"}},
		{"the ID isn't one", "nvidia/gpu", ids("!=", "a1"), []string{"a0", "a2", "b0"}},
		{"a list contains the ID", "nvidia/gpu", []*api.Constraint{api.NewConstraint("a2,b0", "set_contains", "${device.ids}")}, []string{"a2", "b0"}},
	} {
		group := groupOf(t, c, deviceTask(test.device, 1, test.constraints...))
		assert.Equal(t, test.allowed, allowedGPUs(c, group.Variants[0]), test.name)
	}
}
