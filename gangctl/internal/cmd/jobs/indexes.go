package jobs

import (
	"context"
	"errors"
	"flag"
	"fmt"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// indexFlag adds -index. Its value stays nil unless it is given.
func indexFlag(flags *flag.FlagSet) *[]int {
	indexes := new([]int)
	flags.Func("index", "only the members of an array with these `indexes`, such as 4,17-19", func(text string) (err error) {
		if *indexes != nil {
			return errors.New("give it once, with commas between the indexes")
		}
		*indexes, err = jobspec.ParseIndexes(text)
		return err
	})
	return indexes
}

// changeTasks posts to a route for some members of one array, and prints done after its ID.
func changeTasks(ctx context.Context, connection *connect.Controller, std cli.Streams, args []string, route string, indexes []int, done string) error {
	if len(args) != 1 {
		return errors.New("name one array for -index")
	}
	client, jobs, err := findAll(ctx, connection, std, ownJob, args)
	if err != nil {
		return err
	}
	job := jobs[0]
	if err = checkNotEnded(job); err == nil {
		err = client.ChangeTasks(ctx, route, remote.KeyOf(job), indexes)
	}
	switch {
	case errors.Is(err, remote.ErrOldController):
		return remote.ErrOldController
	case err != nil:
		return fmt.Errorf("%s: %w", job.ID, err)
	}
	fmt.Fprintln(std.Out, report.Printable(fmt.Sprintf("%s[%s] %s", job.ID, jobspec.FormatIndexes(indexes), done)))
	return nil
}
