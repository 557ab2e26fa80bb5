package slurmjob

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// NoIndex is what Slurm writes for the array index of a job that is no array.
const NoIndex = 4294967294

// FileFacts are what the pattern of an output file can name.
type FileFacts struct {
	// JobID is that of an array's task. Outside an array, ArrayID is the same, and Index is NoIndex.
	JobID, ArrayID, Index int64
	Name, User, Node      string
	// Step is a number, or "batch".
	Step         string
	NodeID, Task int
}

var replacement = regexp.MustCompile(`%([0-9]*)([%AaJjNnstux])`)

// FileName fills in a pattern of --output, --error or --input. A pattern with a backslash has nothing filled in.
func FileName(pattern string, facts FileFacts) string {
	if strings.Contains(pattern, `\`) {
		return strings.ReplaceAll(pattern, `\`, "")
	}
	return replacement.ReplaceAllStringFunc(pattern, func(match string) string {
		const widest = 10
		width, _ := strconv.Atoi(match[1 : len(match)-1]) // None is 0.
		number := func(n int64) string { return fmt.Sprintf("%0*d", min(width, widest), n) }
		switch match[len(match)-1] {
		case 'A':
			return number(facts.ArrayID)
		case 'a':
			return number(facts.Index)
		case 'j':
			return number(facts.JobID)
		case 'J':
			return number(facts.JobID) + strings.TrimSuffix("."+facts.Step, ".batch")
		case 's':
			if step, err := strconv.ParseInt(facts.Step, 10, 64); err == nil {
				return number(step)
			}
			return facts.Step
		case 'N':
			return facts.Node
		case 'n':
			return number(int64(facts.NodeID))
		case 't':
			return number(int64(facts.Task))
		case 'u':
			return facts.User
		case 'x':
			return facts.Name
		}
		return "%"
	})
}
