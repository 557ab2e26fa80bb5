package config

import (
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"

	"caravan/internal/sched"
	"caravan/internal/suggest"
	"caravan/internal/timespan"
)

// section reads the body of a block. It remembers the names that it was asked for, so that
// refuseUnknown can report the others.
type section struct {
	doc      *document
	body     *hclsyntax.Body
	line     int
	settings []string
	blocks   []string
}

func (d *document) section(body *hclsyntax.Body, line int) *section {
	return &section{doc: d, body: body, line: line}
}

// report records a problem at the line of a setting, or at that of the block if the setting is absent.
func (s *section) report(setting, format string, args ...any) {
	line := s.line
	if attribute, ok := s.body.Attributes[setting]; ok {
		line = attribute.SrcRange.Start.Line
	}
	s.doc.report(line, format, args...)
}

// has reports whether a setting is present, whatever its value.
func (s *section) has(name string) bool { return s.body.Attributes[name] != nil }

// get stores a setting in *target, and reports whether it is present and of that type.
func get[T any](s *section, name string, target *T) bool {
	s.settings = append(s.settings, name)
	attribute, ok := s.body.Attributes[name]
	if !ok {
		return false
	}
	value, diagnostics := attribute.Expr.Value(nil)
	if diagnostics.HasErrors() {
		s.report(name, "%s must be a plain value, with text in quotes: %s", name, diagnostics[0].Detail)
		return false
	}
	var read T
	if err := decode(value, &read); err != nil {
		s.report(name, "%s: %v", name, err)
		return false
	}
	*target = read
	return true
}

func decode(value cty.Value, target any) error {
	wanted, err := gocty.ImpliedType(target)
	if err != nil {
		return err
	}
	if value, err = convert.Convert(value, wanted); err != nil {
		return err
	}
	return gocty.FromCtyValue(value, target)
}

// duration reads a setting such as "90s", of at least least.
func (s *section) duration(name string, least time.Duration, target *time.Duration) {
	var text string
	if !get(s, name, &text) {
		return
	}
	switch d, err := timespan.Parse(text); {
	case err != nil:
		s.report(name, "%s: %q is not a duration such as \"90s\", \"15m\", \"2d\" or \"02:00:00\"", name, text)
	case d < least:
		s.report(name, "%s: %q must be at least %s", name, text, least)
	default:
		*target = d
	}
}

func (s *section) seconds(name string, least time.Duration, target *sched.Seconds) {
	d := time.Duration(*target * float64(time.Second))
	s.duration(name, least, &d)
	*target = d.Seconds()
}

// singleBlock reads a block without a label, of which there may be one.
func (s *section) singleBlock(kind string, read func(*section)) {
	first := 0
	s.eachBlock(kind, 0, func(_ []string, inner *section) {
		if first > 0 {
			inner.report("", "there is already a %s block, on line %d", kind, first)
		}
		first = inner.line
		read(inner)
	})
}

// namedBlocks reads every block of a kind that has a name as its label.
func (s *section) namedBlocks(kind string, read func(name string, inner *section)) {
	s.eachBlock(kind, 1, func(labels []string, inner *section) { read(labels[0], inner) })
}

func (s *section) eachBlock(kind string, labels int, read func([]string, *section)) {
	s.blocks = append(s.blocks, kind)
	for _, block := range s.body.Blocks {
		if block.Type != kind {
			continue
		}
		inner := s.doc.section(block.Body, block.TypeRange.Start.Line)
		switch {
		case len(block.Labels) == labels:
			read(block.Labels, inner)
			inner.refuseUnknown()
		case labels == 0:
			inner.report("", "a %s block takes no name", kind)
		default:
			inner.report("", "a %s block takes one name, as in %s \"NAME\" { ... }", kind, kind)
		}
	}
}

// refuseUnknown refuses every setting and block that nobody asked for.
func (s *section) refuseUnknown() {
	known := slices.Concat(s.settings, s.blocks)
	for name := range s.body.Attributes {
		switch {
		case slices.Contains(s.blocks, name):
			s.report(name, "%s is a block: write it without \"=\"", name)
		case !slices.Contains(s.settings, name):
			s.report(name, "unknown setting %q (the nearest is %q)", name, suggest.Nearest(name, known))
		}
	}
	for _, block := range s.body.Blocks {
		switch line := block.TypeRange.Start.Line; {
		case slices.Contains(s.settings, block.Type):
			s.doc.report(line, "%s is a setting: write %s = VALUE", block.Type, block.Type)
		case !slices.Contains(s.blocks, block.Type):
			s.doc.report(line, "unknown block %q (the nearest is %q)", block.Type, suggest.Nearest(block.Type, known))
		}
	}
}
