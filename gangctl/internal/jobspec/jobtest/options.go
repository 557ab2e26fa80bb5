package jobtest

import (
	"slices"
	"strconv"

	"caravan/gangctl/internal/jobspec"
)

// Example returns a valid value of an option that means something else than leaving the key out.
func Example(option jobspec.Option) string {
	syntax := option.Syntax()
	if syntax.Kind == jobspec.Choice {
		return syntax.Choices[slices.IndexFunc(syntax.Choices, func(choice string) bool { return choice != syntax.Default })]
	}
	return map[jobspec.ValueKind]string{
		jobspec.Name: "example", jobspec.Integer: strconv.Itoa(syntax.Least + 1), jobspec.Duration: "2h",
		jobspec.SignalAndTime: "SIGUSR1@5m", jobspec.JobList: "earlier", jobspec.Speeds: "H100=3", jobspec.Size: "1GiB", jobspec.IndexList: "4,17",
		jobspec.Moment: "2127-03-01T08:00:00Z",
	}[syntax.Kind]
}
