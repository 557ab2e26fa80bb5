package fit_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/jobspec/jobtest"
)

func TestConstraintOperators(t *testing.T) {
	node := readyNode("id-1")
	node.Name, node.NodeClass, node.Datacenter = "gpu-17", "large", "east"
	node.Attributes = map[string]string{"kernel.name": "linux", "kernel.version": "5.15.0", "cpu.numcores": "16"}
	node.Meta = map[string]string{
		"rack": "r2", "home": "east", "load": "2.5", "empty": "", "cached": "redis, cypress,nginx",
		"beta": "1.6.0-beta", "serial": "9007199254740993",
	}
	for _, test := range []struct {
		attribute, operator, value string
		allowed                    bool
	}{
		{"${node.unique.id}", "=", "id-1", true},
		{"${node.unique.name}", "=", "gpu-17", true},
		{"${node.datacenter}", "=", "east", true},
		{"${node.class}", "=", "large", true},
		{"${node.pool}", "=", "default", true},
		{"${node.unknown}", "=", "", false},
		{"${attr.kernel.name}", "=", "linux", true},
		{"${attr.kernel.name}", "==", "linux", true},
		{"${attr.kernel.name}", "is", "linux", true},
		{"${attr.kernel.name}", "=", "Linux", false},
		{"${attr.rack}", "=", "r2", false},
		{"${attr.cpu.numcores}", "=", "16.0", false},
		// Either side may be a literal or a variable.
		{"r2", "=", "${meta.rack}", true},
		{"${meta.home}", "=", "${node.datacenter}", true},
		{"${meta.missing}", "=", "${meta.absent}", false},

		{"${meta.rack}", "!=", "r1", true},
		{"${meta.rack}", "not", "r2", false},
		// "!=" includes the nodes that lack the attribute.
		{"${meta.missing}", "!=", "r1", true},

		{"${meta.rack}", "is_set", "", true},
		{"${meta.empty}", "is_set", "", true},
		{"${meta.missing}", "is_set", "", false},
		{"${meta.missing}", "is_not_set", "", true},
		{"${meta.empty}", "is_not_set", "", false},

		// Two numbers are ordered as numbers, and anything else as text.
		{"${attr.cpu.numcores}", ">", "9", true},
		{"${attr.cpu.numcores}", ">", "16", false},
		{"${attr.cpu.numcores}", ">=", "16", true},
		{"${attr.cpu.numcores}", "<=", "16", true},
		{"${attr.cpu.numcores}", "<", "16", false},
		{"${meta.serial}", ">", "9007199254740992", true},
		{"${meta.load}", "<", "10", true},
		{"${meta.rack}", ">", "r10", true},
		{"${meta.missing}", "<", "10", false},

		{"${node.unique.name}", "regexp", "[0-9]", true},
		{"${node.unique.name}", "regexp", "^[0-9]", false},
		{"${node.unique.name}", "regexp", "(", false},
		{"${meta.missing}", "regexp", ".*", false},

		{"${meta.cached}", "set_contains", "nginx, cypress", true},
		{"${meta.cached}", "set_contains", "nginx,mysql", false},
		{"${meta.cached}", "set_contains", "red", false},
		{"${meta.cached}", "set_contains_all", "redis,nginx", true},
		{"${meta.cached}", "set_contains_any", "mysql,nginx", true},
		{"${meta.cached}", "set_contains_any", "mysql,postgres", false},

		{"${attr.kernel.version}", "version", "> 3.19", true},
		{"${attr.kernel.version}", "version", ">= 5.2, < 5.15", false},
		{"${attr.kernel.version}", "version", "~> 5.4", true},
		{"${attr.kernel.version}", "version", "~> 5.4.0", false},
		{"${attr.kernel.version}", "version", "newest", false},
		{"${meta.rack}", "version", "> 0", false},
		// A prerelease meets a bound that is a release only under "semver", which has no "~>".
		{"${meta.beta}", "version", ">= 1.0", false},
		{"${meta.beta}", "semver", ">= 1.0", true},
		{"${meta.beta}", "semver", ">= 1.6.0", false},
		{"${meta.beta}", "semver", "> 1.6.0-alpha, < 1.6.0", true},
		{"${attr.kernel.version}", "semver", "5.15.0", true},
		{"${attr.kernel.version}", "semver", "!= 5.15.0", false},
		{"${attr.kernel.version}", "semver", "~> 5.4", false},
		{"${meta.rack}", "semver", "> 0.0.0", false},

		{"${meta.rack}", "resembles", "r2", false},
	} {
		job := jobOf(jobtest.Task("t")).Constrain(api.NewConstraint(test.attribute, test.operator, test.value))
		assert.Equal(t, test.allowed, nodeCause(t, node, job) == "", "%s %s %s", test.attribute, test.operator, test.value)
	}
}

func TestAConstraintCountsInTheJobTheGroupAndEveryTask(t *testing.T) {
	onRack := api.NewConstraint("${meta.rack}", "=", "r1")
	for level, constrain := range map[string]func(*api.Job){
		"job":   func(job *api.Job) { job.Constrain(onRack) },
		"group": func(job *api.Job) { job.TaskGroups[0].Constrain(onRack) },
		"task":  func(job *api.Job) { job.TaskGroups[0].Tasks[1].Constrain(onRack) },
	} {
		job := jobOf(jobtest.Task("first"), jobtest.Task("second"))
		constrain(job)
		filter := firstGroup(t, clusterOf(nodesInRacks("r1", "r2")...), job).Nodes
		assert.Equal(t, []string{"", "excluded by the constraint ${meta.rack} = r1"}, causesByNode(filter.Cause, filter.Causes), level)
	}
}
