// Gangctl is Caravan's controller and its command line.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/cmd/slurm"
)

func main() {
	if cli.Completing() {
		root().Complete(os.Stdout, func() []string { return jobs.JobWords(context.Background()) })
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := root().Run(ctx, cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, slurm.Arguments(os.Args))
	stop()
	os.Exit(status)
}
