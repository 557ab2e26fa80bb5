package srun

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// programTable is the file of --multi-prog. The first line that names a task counts.
type programTable []programLine

type programLine struct {
	// spans are pairs of a first and a last task.
	spans [][2]int
	words []string
}

var (
	taskSpan = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9}))?$`)
	// A word may have single quotes around any part, and a backslash before any character.
	programWord = regexp.MustCompile(`(?:'[^']*'|\\.|\S)+`)
	wordPart    = regexp.MustCompile(`'[^']*'|\\.|%[to]`)
)

func readProgramTable(path string) (table programTable, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the file of --multi-prog: %w", err)
	}
	for i, text := range strings.Split(strings.ReplaceAll(string(content), "\\\n", " "), "\n") {
		if words := programWord.FindAllString(text, -1); words != nil && !strings.HasPrefix(words[0], "#") {
			line, err := parseProgramLine(words)
			if err != nil {
				return nil, fmt.Errorf("%s, line %d: %w", path, i+1, err)
			}
			table = append(table, line)
		}
	}
	return table, nil
}

func parseProgramLine(words []string) (programLine, error) {
	line := programLine{words: words[1:]}
	errForm := errors.New("write tasks such as 0-3,7 or *, and then a command")
	if len(line.words) == 0 {
		return line, errForm
	}
	if words[0] == "*" {
		line.spans = [][2]int{{0, math.MaxInt}}
		return line, nil
	}
	for span := range strings.SplitSeq(words[0], ",") {
		match := taskSpan.FindStringSubmatch(span)
		if match == nil {
			return line, errForm
		}
		first, _ := strconv.Atoi(match[1]) // The pattern allows only digits.
		last, err := strconv.Atoi(match[2])
		if err != nil {
			last = first
		}
		if last < first {
			return line, errForm
		}
		line.spans = append(line.spans, [2]int{first, last})
	}
	return line, nil
}

// tasks returns how many tasks the table is for, or 0 if it is for any number.
func (t programTable) tasks() (count int) {
	for _, line := range t {
		for _, span := range line.spans {
			if span[1] == math.MaxInt {
				return 0
			}
			count = max(count, span[1]+1)
		}
	}
	return count
}

// commandOf returns a task's command line, or nil. In it %t is the task, and %o its place among those of its line.
func (t programTable) commandOf(task int) []string {
	for _, line := range t {
		before := 0
		for _, span := range line.spans {
			if span[0] <= task && task <= span[1] {
				return line.command(task, before+task-span[0])
			}
			before += span[1] - span[0] + 1
		}
	}
	return nil
}

func (l programLine) command(task, offset int) (argv []string) {
	for _, word := range l.words {
		argv = append(argv, wordPart.ReplaceAllStringFunc(word, func(part string) string {
			switch {
			case part == "%t":
				return strconv.Itoa(task)
			case part == "%o":
				return strconv.Itoa(offset)
			case part[0] == '\\':
				return part[1:]
			}
			return part[1 : len(part)-1]
		}))
	}
	return argv
}
