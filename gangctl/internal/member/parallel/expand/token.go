package expand

import (
	"regexp"
	"strconv"
	"strings"
)

// Values are what a step's replacement strings stand for.
type Values struct {
	Args []string
	Seq  int64
	Slot int
}

// token is literal text, or else one replacement string.
type token struct {
	literal       string
	isReplacement bool
	// position counts arguments from 1, or from -1 at the end. 0 is all of them.
	position int
	// form is what follows the position: "", ".", "/", "//", "/.", "#" or "%".
	form string
}

func (p token) takesAll() bool {
	return p.isReplacement && p.position == 0 && p.form != "#" && p.form != "%"
}

func (p token) values(v Values) []string {
	switch p.form {
	case "#":
		return []string{strconv.FormatInt(v.Seq, 10)}
	case "%":
		return []string{strconv.Itoa(v.Slot)}
	}
	args := v.Args
	if p.position != 0 {
		i := p.position - 1
		if p.position < 0 {
			i = len(args) + p.position
		}
		if i < 0 || i >= len(args) {
			return nil
		}
		args = args[i : i+1]
	}
	values := make([]string, len(args))
	for i, arg := range args {
		values[i] = applyForm(arg, p.form)
	}
	return values
}

func applyForm(arg, form string) string {
	base := strings.LastIndexByte(arg, '/') + 1
	switch form {
	case "/":
		return arg[base:]
	case "/.":
		return applyForm(arg[base:], ".")
	case "//":
		return dirname(arg)
	case ".":
		if dot := strings.LastIndexByte(arg, '.'); dot >= base {
			return arg[:dot]
		}
	}
	return arg
}

// dirname does what the dirname program does. Unlike path.Dir, it does not clean the path.
func dirname(arg string) string {
	trimmed := strings.TrimRight(arg, "/")
	dir := strings.TrimRight(trimmed[:strings.LastIndexByte(trimmed, '/')+1], "/")
	switch {
	case dir != "":
		return dir
	case strings.HasPrefix(arg, "/"):
		return "/"
	}
	return "."
}

// replacementPattern matches all replacement strings. placeholder is the one that stands for the
// unchanged arguments.
func replacementPattern(placeholder string) *regexp.Regexp {
	return regexp.MustCompile(regexp.QuoteMeta(placeholder) + `|\{([#%]|\.|//|/\.|/)\}|\{(-?\d{1,9})(\.|//|/\.|/)?\}`)
}

func parseTokens(text string, pattern *regexp.Regexp) []token {
	var parts []token
	end := 0
	for _, m := range pattern.FindAllStringSubmatchIndex(text, -1) {
		group := func(i int) string { return text[max(m[2*i], 0):max(m[2*i+1], 0)] }
		if m[0] > end {
			parts = append(parts, token{literal: text[end:m[0]]})
		}
		position, _ := strconv.Atoi(group(2)) // No position is 0.
		parts = append(parts, token{isReplacement: true, position: position, form: group(1) + group(3)})
		end = m[1]
	}
	if end < len(text) {
		parts = append(parts, token{literal: text[end:]})
	}
	return parts
}
