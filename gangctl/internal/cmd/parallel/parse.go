package parallel

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/member/parallel"
	"caravan/internal/suggest"
)

// parse reads a command line as GNU parallel does, and also takes long options with one dash.
func parse(args []string) (*commandLine, error) {
	o := &commandLine{Options: parallel.Options{MaxArgs: -1, MemberWait: time.Minute}}
	p := parser{args: args, known: map[string]option{}}
	for _, opt := range o.table() {
		for name := range strings.FieldsSeq(opt.names) {
			p.known[name] = opt
		}
	}
	for len(p.args) > 0 && len(p.args[0]) > 1 && p.args[0][0] == '-' {
		word := p.take()
		if word == "--" {
			break
		}
		if err := p.option(word); err != nil {
			return nil, err
		}
	}
	if err := o.readSources(p.args); err != nil {
		return nil, err
	}
	return o, o.Check()
}

type parser struct {
	args  []string
	known map[string]option
}

func (p *parser) take() string {
	word := p.args[0]
	p.args = p.args[1:]
	return word
}

func (p *parser) option(word string) error {
	spelled, value, hasValue := strings.Cut(word, "=")
	name := strings.TrimPrefix(spelled[1:], "-")
	if opt, ok := p.known[name]; ok {
		if opt.valueName != "" && word[2:] == "=" { // As in -d=, where it is the value.
			value = "="
		}
		return p.apply(spelled, opt, value, hasValue)
	}
	if word[1] == '-' {
		return p.unsupported(spelled)
	}
	for i := 1; i < len(word); i++ {
		opt, ok := p.known[word[i:i+1]]
		rest := word[i+1:]
		switch {
		case !ok, opt.valueName != "" && looksLong(name):
			return p.unsupported(spelled)
		case opt.valueName != "":
			return p.apply("-"+word[i:i+1], opt, rest, rest != "")
		}
		if err := opt.set(""); err != nil {
			return err
		}
	}
	return nil
}

// looksLong reports whether name is more likely a long option with one dash, such as -delimeter, than
// a short option with its value attached.
func looksLong(name string) bool {
	return len(name) > 3 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz-") == ""
}

func (p *parser) apply(spelled string, opt option, value string, hasValue bool) error {
	switch {
	case opt.valueName == "" && hasValue:
		return fmt.Errorf("option %s takes no value", spelled)
	case opt.valueName != "" && !hasValue && len(p.args) == 0:
		return fmt.Errorf("option %s needs a value", spelled)
	case opt.valueName != "" && !hasValue:
		value = p.take()
	}
	if err := opt.set(value); err != nil {
		return fmt.Errorf("%s %q: %w", spelled, value, err)
	}
	return nil
}

func (p *parser) unsupported(spelled string) error {
	name := strings.TrimLeft(spelled, "-")
	if len(name) < 3 {
		return fmt.Errorf("option %s is not supported; see gangctl parallel --help", spelled)
	}
	var long []string
	for known := range p.known {
		if len(known) > 2 {
			long = append(long, known)
		}
	}
	return fmt.Errorf("option %s is not supported; the nearest is --%s", spelled, suggest.Nearest(name, long))
}

func isSeparator(word string) bool {
	return word == ":::" || word == "::::" || word == ":::+" || word == "::::+"
}

func untilSeparator(words []string) (before, rest []string) {
	if i := slices.IndexFunc(words, isSeparator); i >= 0 {
		return words[:i], words[i:]
	}
	return words, nil
}

// readSources reads the command and the sources after it. With none, the source is standard input.
func (o *commandLine) readSources(words []string) error {
	o.Command, words = untilSeparator(words)
	for len(words) > 0 {
		separator, linked := strings.CutSuffix(words[0], "+")
		if linked && len(o.Sources) == 0 {
			return fmt.Errorf("%s has no source before it to pair with", words[0])
		}
		var values []string
		values, words = untilSeparator(words[1:])
		if separator == ":::" {
			o.Sources = append(o.Sources, parallel.Source{Values: values, Linked: linked})
			continue
		}
		if len(values) == 0 || slices.Contains(values, "") {
			return fmt.Errorf("%s needs the name of a file", separator)
		}
		for _, file := range values {
			o.Sources = append(o.Sources, parallel.Source{File: file, Linked: linked})
		}
	}
	if len(o.Sources) == 0 {
		o.Sources = []parallel.Source{{File: "-"}}
	}
	return nil
}
