package probe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Job describes a jobspec. The fields that start with In hold HCL for the block that they name.
type Job struct {
	ID string
	// Type is "batch" unless it is set.
	Type string
	// Plain leaves out the hold and Meta.
	Plain    bool
	Priority int
	// Node, if set, is the name of the only node that may run the job.
	Node string
	// Revision is "v1" unless it is set. Changing it replaces every task.
	Revision string
	Meta     map[string]string
	InJob    string
	// Groups is one Group with the defaults unless it is set.
	Groups []Group
}

// Group describes a group, which has the one main task "main".
type Group struct {
	// Name is "w", Count 1, Driver "caravan" and Milli 10 unless they are set.
	Name   string
	Count  int
	Driver string
	Milli  int
	// ExitOn has the signals at which the command exits with 0, by default "SIGINT SIGTERM". It
	// only notes the others.
	ExitOn string
	// Then is shell text that the command runs once it has started. "leave CODE" ends it, and
	// "linger=SECONDS" makes it take that long to exit at a signal.
	Then string
	// Wrapped puts the command behind a shell that handles no signals.
	Wrapped bool
	// Hooks has lifecycle hooks, such as "prestart". Each gets a task that only notes that it ran.
	Hooks           []string
	InGroup, InTask string
}

// NeverRetry is the Group.InGroup with which Nomad gives a task up at its first failure.
const NeverRetry = `
restart {
  attempts = 0
  mode     = "fail"
}
reschedule {
  attempts  = 0
  unlimited = false
}
`

// Template returns a Group.InTask that makes the item "value" of a variable the Value of each Start.
// The task waits until the variable exists.
func Template(variable string) string {
	return fmt.Sprintf(`
template {
  data        = %q
  destination = "local/value.env"
  env         = true
  splay       = "0s"
}
`, fmt.Sprintf("PROBE_VALUE={{ with nomadVar %q }}{{ .value }}{{ end }}", variable))
}

// HCL returns the jobspec.
func (p *Probe) HCL() string {
	var text strings.Builder
	fmt.Fprintf(&text, "job %q {\ntype = %q\npriority = %d\n%s\n", p.ID, cmp.Or(p.Type, "batch"), cmp.Or(p.Priority, 50), p.InJob)
	if !p.Plain {
		text.WriteString("constraint {\nattribute = \"${meta.gang_admitted}\"\noperator = \"is_set\"\n}\nmeta {\n")
		for _, key := range slices.Sorted(maps.Keys(p.Meta)) {
			fmt.Fprintf(&text, "%s = %q\n", key, p.Meta[key])
		}
		text.WriteString("}\n")
	}
	if p.Node != "" {
		fmt.Fprintf(&text, "constraint {\nattribute = \"${node.unique.name}\"\nvalue = %q\n}\n", p.Node)
	}
	for _, group := range p.Groups {
		text.WriteString(p.groupHCL(group))
	}
	return text.String() + "}\n"
}

func (p *Probe) groupHCL(g Group) string {
	command := `exec /bin/sh "$PROBE_DIR/probe.sh"`
	if g.Wrapped {
		command = `/bin/sh "$PROBE_DIR/probe.sh"; code=$?; echo "the wrapper saw $code"; exit $code`
	}
	for _, hook := range g.Hooks {
		g.InGroup += p.hookHCL(hook, cmp.Or(g.Driver, "caravan"))
	}
	return fmt.Sprintf(`group %q {
  count = %d
  %s
  task "main" {
    driver = %q
    env {
      PROBE_DIR      = %q
      PROBE_REVISION = %q
      PROBE_EXIT_ON  = %q
      PROBE_THEN     = %q
      PROBE_NODE     = "${node.unique.name}"
    }
    config {
      command = "/bin/sh"
      args    = ["-c", %q]
    }
    %s
    resources {
      cpu    = 20
      memory = 64
      device "nvidia/milligpu" { count = %d }
    }
  }
}
`, cmp.Or(g.Name, "w"), cmp.Or(g.Count, 1), g.InGroup, cmp.Or(g.Driver, "caravan"), p.dir, cmp.Or(p.Revision, "v1"),
		cmp.Or(g.ExitOn, "SIGINT SIGTERM"), g.Then, command, g.InTask, cmp.Or(g.Milli, 10))
}

func (p *Probe) hookHCL(hook, driver string) string {
	return fmt.Sprintf(`
task %[1]q {
  driver = %[2]q
  lifecycle { hook = %[1]q }
  env { PROBE_DIR = %[3]q }
  config {
    command = "/bin/sh"
    args    = ["%[3]s/probe.sh", %[1]q]
  }
}
`, hook, driver, p.dir)
}
