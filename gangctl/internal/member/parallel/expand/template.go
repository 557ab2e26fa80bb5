// Package expand makes a step's shell command from a template with GNU parallel's replacement strings.
package expand

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Options say how a command is read.
type Options struct {
	// Whole is the replacement string for the unchanged arguments, "{}" if empty.
	Whole string
	// QuoteWords keeps each word of the command from the shell.
	QuoteWords bool
	// RepeatWord repeats the word around a replacement string for each argument.
	RepeatWord bool
}

// Template is a parsed command.
type Template struct {
	words [][]part
	opts  Options
	// raw is set when the arguments are the command, so that they are not quoted.
	raw bool
}

// Parse reads a command. One without replacement strings gets the arguments at its end.
func Parse(command []string, opts Options) (*Template, error) {
	text := strings.Join(command, " ")
	if regexp.MustCompile(`(?s)\{-?\d*=.*=\}`).MatchString(text) {
		return nil, errors.New("the replacement string {= =} is not supported: it needs Perl")
	}
	if !opts.QuoteWords && text != "" {
		command = strings.Split(text, " ")
	}
	t := &Template{opts: opts}
	pattern := fieldPattern(cmp.Or(opts.Whole, "{}"))
	for _, word := range command {
		t.words = append(t.words, parseParts(word, pattern))
	}
	if !slices.ContainsFunc(slices.Concat(t.words...), func(p part) bool { return p.field }) {
		t.words = append(t.words, []part{{field: true}})
	}
	t.raw = !opts.QuoteWords && startsWithField(t.words[0])
	return t, nil
}

// Text parses a template whose values are never quoted, such as a tag.
func Text(text, whole string) *Template {
	return &Template{words: [][]part{parseParts(text, fieldPattern(cmp.Or(whole, "{}")))}, raw: true}
}

// startsWithField reports whether a replacement string is part of the program's name.
func startsWithField(word []part) bool {
	for _, p := range word {
		if p.field {
			return true
		}
		if strings.ContainsAny(p.literal, "=\t\n;|&<>()") {
			return false
		}
	}
	return false
}

// Expand returns the command of one step.
func (t *Template) Expand(v Values) string {
	words := make([]string, 0, len(t.words))
	for _, word := range t.words {
		if !t.opts.RepeatWord || len(v.Args) < 2 || !slices.ContainsFunc(word, part.takesAll) {
			words = append(words, t.expandWord(word, v, v))
			continue
		}
		for i := range v.Args {
			words = append(words, t.expandWord(word, v, Values{Args: v.Args[i : i+1]}))
		}
	}
	return strings.Join(words, " ")
}

// expandWord takes the replacement strings that stand for all arguments from each, and others from v.
func (t *Template) expandWord(word []part, v, each Values) string {
	var done []string
	var current strings.Builder
	filled := len(word) == 0
	for _, p := range word {
		values := []string{p.literal}
		switch {
		case p.takesAll():
			values = p.values(each)
		case p.field:
			values = p.values(v)
		}
		for i, value := range values {
			if i > 0 {
				done = append(done, current.String())
				current.Reset()
			}
			if p.field && !t.raw && !t.opts.QuoteWords {
				value = Quote(value)
			}
			current.WriteString(value)
			filled = true
		}
	}
	done = append(done, current.String())
	if t.opts.QuoteWords && filled {
		return Join(done)
	}
	return strings.Join(done, " ")
}
