// Package sim is the command "gangctl sim", which runs the controller's own placement and
// scheduling code on traces.
package sim

import (
	"io"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/sim/progress"
	"caravan/gangctl/internal/cmd/sim/rounds"
)

// Command returns "gangctl sim".
func Command() cli.Command {
	return cli.Command{
		Name:    "sim",
		Summary: "Simulate a cluster to compare policies.",
		Default: "replay",
		Sub: []cli.Command{
			replayCommand(),
			fillCommand(),
			exportCommand(),
			rounds.Command(),
		},
	}
}

// runEachPolicy runs each policy in turn, under one progress bar.
func runEachPolicy[T any](terminal io.Writer, policies []string, run func(policy string, progress func(float64)) (T, error)) ([]T, error) {
	bar := progress.New(terminal)
	defer bar.Close()
	var results []T
	for i, policy := range policies {
		result, err := run(policy, func(done float64) { bar.Set(policy, (float64(i)+done)/float64(len(policies))) })
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}
