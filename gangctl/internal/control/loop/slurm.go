package loop

import (
	"context"
	"errors"
	"fmt"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/slurmjob"
)

// TakeSlurmIDs returns the first of count consecutive numbers, which no job of Slurm's commands has had or will have.
func (c *Controller) TakeSlurmIDs(ctx context.Context, namespace string, count int64) (int64, error) {
	published, err := c.State(ctx)
	if err != nil {
		return 0, err
	}
	for {
		first, err := c.slurm.TakeIDs(ctx, count)
		if err != nil {
			return 0, fmt.Errorf("number the job: %w", err)
		}
		// A jobspec may have a number as its ID too.
		if _, taken := published.Outcome(jobspec.Key{Namespace: namespace, ID: slurmjob.NomadID(first)}); !taken {
			return first, nil
		}
	}
}

// SlurmKey returns the key of an owner's job. Once it has returned, the loop can check the claims that are made with it.
func (c *Controller) SlurmKey(ctx context.Context, job jobspec.Key, owner string) ([]byte, error) {
	published, err := c.State(ctx)
	if err != nil {
		return nil, err
	}
	secret, err := c.slurm.Secret(ctx)
	switch {
	case err != nil:
		return nil, fmt.Errorf("make the key of job %s: %w", job, err)
	case secret == nil:
		return nil, Refusal(fmt.Sprintf("job %s has no key in this cluster: submit it again with sbatch", job))
	case published.Directory.SlurmSecret == nil:
		err = c.workers.ask(ctx, func(reply func(error)) {
			c.jobs.Directory.SlurmSecret, c.jobs.changeAll = secret, true
			c.replyAfterCycle(reply, nil)
		})
	}
	if !published.Directory.ACLs {
		// Anybody can claim any name, and read the secret too.
		owner = ""
	}
	return slurmjob.Key(secret, job.Namespace, job.ID, owner), err
}

// loadSlurmSecret lets the directory check the claims of the jobs that workloads have submitted.
func (c *core) loadSlurmSecret(ctx context.Context) (err error) {
	c.jobs.Directory.SlurmSecret, err = c.slurm.Secret(ctx)
	if errors.As(err, new(*record.Unreadable)) || err != nil && c.jobs.Offline {
		c.log.Error("no job of sbatch can be submitted or started", "error", err)
		return nil
	}
	return err
}
