package sbatch

import (
	"errors"
	"fmt"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/option"
)

// directives is what a script's comments say to a scheduler.
type directives struct {
	lines []option.Line
	// warnings are about lines that look like directives, and are none.
	warnings []string
	// foreign is the place of the first #PBS or #BSUB line, or "".
	foreign string
}

// readDirectives finds the #SBATCH lines before a script's first command. name stands for the script in messages.
func readDirectives(name, script string) (d directives, err error) {
	var problems []error
	number, pastHeader := 0, false
	for line := range strings.Lines(script) {
		number++
		place, trimmed := fmt.Sprintf("%s, line %d", name, number), strings.TrimSpace(line)
		text, isDirective := cutMarker(line)
		_, isIndented := cutMarker(trimmed)
		switch {
		case pastHeader && strings.Contains(line, "<<"):
			// What follows may be the text of another script.
			return d, errors.Join(problems...)
		case isDirective && pastHeader:
			d.warnings = append(d.warnings, place+": #SBATCH after the first command is a comment, as in Slurm: move it up")
		case isDirective:
			words, err := splitWords(text)
			if err != nil {
				problems = append(problems, fmt.Errorf("%s: %w", place, err))
			}
			d.lines = append(d.lines, option.Line{Place: place, Words: words})
		case pastHeader:
		case isIndented:
			d.warnings = append(d.warnings, place+": #SBATCH after a space is a comment, as in Slurm: remove the space")
		case d.foreign == "" && (strings.HasPrefix(line, "#PBS ") || strings.HasPrefix(line, "#BSUB ")):
			d.foreign = place
		case trimmed != "" && !strings.HasPrefix(trimmed, "#"):
			if pastHeader = true; strings.Contains(line, "<<") {
				return d, errors.Join(problems...)
			}
		}
	}
	return d, errors.Join(problems...)
}

func cutMarker(line string) (rest string, found bool) {
	if rest, found = strings.CutPrefix(line, "#SBATCH"); found {
		return rest, true
	}
	// This is an old spelling, and also how some comments begin.
	rest, found = strings.CutPrefix(line, "#SLURM ")
	return rest, found && strings.HasPrefix(strings.TrimSpace(rest), "-")
}

// splitWords reads a directive's words. Unlike in a shell, a backslash works in both kinds of quotes, nothing is
// expanded, and # begins a comment even within a word.
func splitWords(text string) (words []string, err error) {
	var word []byte
	var quote byte
	inWord, escaped := false, false
	for _, c := range []byte(strings.TrimRight(text, "\r\n")) {
		switch {
		case escaped:
			word, escaped = append(word, c), false
		case c == '\\':
			inWord, escaped = true, true
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word = append(word, c)
		case c == '"' || c == '\'':
			inWord, quote = true, c
		case c != '#' && c != ' ' && c != '\t':
			word, inWord = append(word, c), true
		default:
			if inWord {
				words, word, inWord = append(words, string(word)), nil, false
			}
			if c == '#' {
				return words, nil
			}
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("the quote %c is not closed", quote)
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, nil
}
