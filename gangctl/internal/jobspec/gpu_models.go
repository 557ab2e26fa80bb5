package jobspec

import (
	"regexp"
	"strings"
)

// GPUModelPattern returns a regular expression for a constraint on the model. It matches whole words,
// so that "a100" finds "NVIDIA A100-SXM4-40GB", and "A10" doesn't.
func GPUModelPattern(models []string) string {
	choices := make([]string, len(models))
	for i, model := range models {
		choices[i] = regexp.QuoteMeta(model)
	}
	return `(?i)(^|\W)(` + strings.Join(choices, "|") + `)(\W|$)`
}
