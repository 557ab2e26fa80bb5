package config

import (
	"regexp"
	"slices"
	"strings"

	"caravan/internal/sched"
)

// targetPattern matches what Nomad resolves on a node, with or without "${" and "}" around it.
const targetPattern = `^"(?:\$?\$\{(` + targetName + `)\}|(` + targetName + `))"$`

const targetName = `(?:meta|attr)\.[^\s{}"\\$]+|node\.(?:datacenter|class|pool|unique\.id|unique\.name)`

func (c *Config) readTopology(s *section) {
	host := c.Levels[len(c.Levels)-1]
	c.Levels, c.Sched.Levels = nil, nil
	s.namedBlocks("level", func(name string, s *section) {
		switch {
		case name == sched.HostLevel:
			s.report("", "the level %q always exists, as the narrowest: leave it out", name)
		case name == "" || slices.Contains(c.Sched.Levels, name):
			s.report("", "level %q needs a name of its own", name)
		}
		c.addLevel(Level{Name: name, Attribute: s.nodeAttribute("attribute")})
	})
	c.addLevel(host)
}

func (c *Config) addLevel(level Level) {
	c.Levels = append(c.Levels, level)
	c.Sched.Levels = append(c.Sched.Levels, level.Name)
}

// nodeAttribute reads a setting such as "${meta.rack}" from the source, since HCL would take it for a
// variable of its own.
func (s *section) nodeAttribute(name string) string {
	s.settings = append(s.settings, name)
	if attribute, ok := s.body.Attributes[name]; ok {
		source := string(attribute.Expr.Range().SliceBytes(s.doc.source))
		if match := regexp.MustCompile(targetPattern).FindStringSubmatch(source); match != nil {
			return "${" + strings.Join(match[1:], "") + "}"
		}
	}
	s.report(name, "%s must be a property of nodes, such as \"${meta.rack}\", \"${attr.platform.aws.placement.availability-zone}\" or \"${node.datacenter}\"", name)
	return ""
}
