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
	// Placeholder is the replacement string for the unchanged arguments, "{}" if empty.
	Placeholder string
	// QuoteWords quotes each word of the command, so that the shell does not interpret it.
	QuoteWords bool
	// RepeatWord repeats the word around a replacement string for each argument.
	RepeatWord bool
}

// Template is a parsed command.
type Template struct {
	words [][]token
	opts  Options
	// unquoted is set when the arguments are the command, so that they are not quoted.
	unquoted bool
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
	pattern := replacementPattern(cmp.Or(opts.Placeholder, "{}"))
	for _, word := range command {
		t.words = append(t.words, parseTokens(word, pattern))
	}
	if !slices.ContainsFunc(slices.Concat(t.words...), func(p token) bool { return p.isReplacement }) {
		t.words = append(t.words, []token{{isReplacement: true}})
	}
	t.unquoted = !opts.QuoteWords && startsWithReplacement(t.words[0])
	return t, nil
}

// Text parses a template whose values are never quoted, such as a tag.
func Text(text, placeholder string) *Template {
	return &Template{words: [][]token{parseTokens(text, replacementPattern(cmp.Or(placeholder, "{}")))}, unquoted: true}
}

// startsWithReplacement reports whether a replacement string is part of the program's name.
func startsWithReplacement(word []token) bool {
	for _, p := range word {
		if p.isReplacement {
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
		if !t.opts.RepeatWord || len(v.Args) < 2 || !slices.ContainsFunc(word, token.takesAll) {
			words = append(words, t.expandWord(word, v, v))
			continue
		}
		for i := range v.Args {
			words = append(words, t.expandWord(word, v, Values{Args: v.Args[i : i+1]}))
		}
	}
	return strings.Join(words, " ")
}

// expandWord fills in one word. Replacement strings that stand for all arguments get their values from
// each, and the others from v.
func (t *Template) expandWord(word []token, v, each Values) string {
	var done []string
	var current strings.Builder
	filled := len(word) == 0
	for _, p := range word {
		values := []string{p.literal}
		switch {
		case p.takesAll():
			values = p.values(each)
		case p.isReplacement:
			values = p.values(v)
		}
		for i, value := range values {
			if i > 0 {
				done = append(done, current.String())
				current.Reset()
			}
			if p.isReplacement && !t.unquoted && !t.opts.QuoteWords {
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
