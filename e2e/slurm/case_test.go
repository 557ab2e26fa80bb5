package slurm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// The tags of cases.
const (
	// tagQuick also runs a case in `make test`.
	tagQuick = "quick"
	// tagSlow starts a case before the others, since it mostly waits.
	tagSlow = "slow"
	// tagAlone runs a case while no other does, since it needs whole nodes or looks at all of them.
	tagAlone = "alone"
	// tagClient marks a case that runs a real client of Slurm. Those keep the machine busy, so they take turns unless they are slow.
	tagClient = "client"
)

// testCase is a user's shell session, and the files that it starts with. docs/development.md has the format.
type testCase struct {
	name, path string
	tags       []string
	commands   []command
	// archive is the end of the case's file, which has the files.
	archive string
}

type command struct {
	// source has the lines of the command and the comments before it, and declarations those of its differences.
	source, declarations []string
	text                 string
	// recorded is what Slurm answered. A line starts with "|" for standard output, "!" for standard error, or
	// "?" for an exit status other than 0.
	recorded []string
	// differences names rows of the manual. Together they account for the lines that only one side gives.
	differences, onlySlurm, onlyOurs []string
}

var fileHeading = regexp.MustCompile(`(?m)^-- (\S+) --\n`)

func readCases(t *testing.T) (cases []testCase) {
	paths, err := filepath.Glob(harness.Path("e2e", "slurm", "testdata", "cases", "*.txt"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		c, err := parseCase(string(text))
		require.NoError(t, err, path)
		c.name, c.path = strings.TrimSuffix(filepath.Base(path), ".txt"), path
		cases = append(cases, c)
	}
	return cases
}

func parseCase(text string) (c testCase, err error) {
	if first := fileHeading.FindStringIndex(text); first != nil {
		text, c.archive = text[:first[0]], text[first[0]:]
	}
	var before []string
	for i, line := range strings.Split(strings.TrimRight(text, "\n"), "\n") {
		mark, rest, _ := strings.Cut(line, " ")
		switch {
		case mark == "" || mark == "#":
			before = append(before, line)
		case mark == "tags:":
			before, c.tags = append(before, line), strings.Fields(rest)
		case mark == "$":
			c.commands = append(c.commands, command{source: append(before, line), text: rest})
			before = nil
		case len(c.commands) == 0 || !c.commands[len(c.commands)-1].add(line):
			return c, fmt.Errorf("line %d has an unknown or misplaced mark: %s", i+1, line)
		}
	}
	for _, tag := range c.tags {
		if !slices.Contains([]string{tagQuick, tagSlow, tagAlone, tagClient}, tag) {
			return c, fmt.Errorf("%q is no tag", tag)
		}
	}
	return c, nil
}

// add takes a line that follows the command's first, and reports whether it is a valid one.
func (c *command) add(line string) bool {
	mark, rest, _ := strings.Cut(line, " ")
	switch mark {
	case ">":
		c.source, c.text = append(c.source, line), c.text+"\n"+rest
		return true
	case "|", "!", "?":
		c.recorded = append(c.recorded, line)
		return true
	case "differs:":
		c.differences = append(c.differences, rest)
	case "-":
		c.onlySlurm = append(c.onlySlurm, rest)
	case "+":
		c.onlyOurs = append(c.onlyOurs, rest)
	default:
		return false
	}
	c.declarations = append(c.declarations, line)
	return len(c.differences) > 0
}

func (c testCase) has(tag string) bool { return slices.Contains(c.tags, tag) }

func (c testCase) files() map[string]string {
	files, contents := map[string]string{}, fileHeading.Split(c.archive, -1)
	for i, heading := range fileHeading.FindAllStringSubmatch(c.archive, -1) {
		files[heading[1]] = contents[i+1]
	}
	return files
}

func (c testCase) recorded() (results [][]string) {
	for _, command := range c.commands {
		results = append(results, command.recorded)
	}
	return results
}

// withResults returns the text of the case's file, with other results as the recorded ones.
func (c testCase) withResults(results [][]string) string {
	var lines []string
	for i, command := range c.commands {
		lines = slices.Concat(lines, command.source, results[i], command.declarations)
	}
	return strings.TrimRight(strings.Join(lines, "\n")+"\n\n"+c.archive, "\n") + "\n"
}
