package jobspec

import (
	"fmt"
	"strings"
)

// TaskID is how a dependency names one task of an array, as in "train[4]".
func TaskID(array string, index int) string { return fmt.Sprintf("%s[%d]", array, index) }

// ParseTaskID is the inverse of TaskID.
func ParseTaskID(id string) (array string, index int, ok bool) {
	rest, closed := strings.CutSuffix(id, "]")
	open := strings.LastIndex(rest, "[")
	if !closed || open < 1 {
		return "", 0, false
	}
	index, err := parseIndex(rest[open+1:])
	return rest[:open], index, err == nil
}
