package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// check is one line of the report.
type check struct {
	name string
	// run returns what it saw, or what went wrong, or a skipped.
	run func(*kit, context.Context) (string, error)
}

// checks keeps those with the same setup together, since each change starts a new cluster.
var checks = []check{
	{"fingerprint", (*kit).checkFingerprint},
	{"pinning", (*kit).checkPinning},
	{"isolation", (*kit).checkIsolation},
	{"ordinals", (*kit).checkOrdinals},
	{"ordinals-several", (*kit).checkOrdinalsOfSeveral},
	{"hard-limit", (*kit).checkHardLimit},
	{"torch-fraction", (*kit).checkTorchFraction},
	{"torch-ordinals", (*kit).checkTorchOrdinals},
	{"torch-neighbour", (*kit).checkTorchNeighbour},
	{"torch-use", (*kit).checkTorchUse},
	{"torch-hard-limit", (*kit).checkTorchHardLimit},
	{"torch-gloo", (*kit).checkGloo},
	{"torch-nccl", (*kit).checkNCCL},
	{"torch-nccl-shared", (*kit).checkNCCLWithSharedIPC},
	{"ordinals-unisolated", (*kit).checkOrdinalsWithoutIsolation},
	{"guard", (*kit).checkGuard},
	{"mps", (*kit).checkMPS},
}

// skipped is the error of a check that this machine doesn't allow. Its text says why.
type skipped string

func (s skipped) Error() string { return string(s) }

// checkAll writes the report as it goes, and leaves nothing running. After a failure the logs stay.
func (k *kit) checkAll(ctx context.Context, w io.Writer) (passed bool, err error) {
	r := report{w: w, caveat: k.caveat()}
	startErr := k.startFirstCluster(ctx)
	r.printFacts(k.facts(ctx))
	if startErr != nil {
		return false, fmt.Errorf("%w\nThe logs are in %s", startErr, k.dir)
	}
	for _, c := range checks {
		detail, err := k.runCheck(ctx, c)
		r.add(c.name, detail, err)
	}
	err = k.stopCluster()
	passed = r.conclude(ctx.Err() != nil)
	if r.failed > 0 || err != nil {
		fmt.Fprintf(w, "The logs are in %s\n", k.dir)
		return false, errors.Join(err, r.saveFailures(k.dir))
	}
	err = k.removeFiles()
	return passed && err == nil, err
}

func (k *kit) runCheck(ctx context.Context, c check) (string, error) {
	const interrupted = skipped("the run was interrupted")
	switch {
	case k.only != nil && !k.only.MatchString(c.name), k.skip != nil && k.skip.MatchString(c.name):
		return "", skipped("left out on the command line")
	case ctx.Err() != nil:
		return "", interrupted
	}
	detail, err := c.run(k, ctx)
	if ctx.Err() != nil {
		return "", interrupted
	}
	if stopErr := k.stopJobs(ctx); stopErr != nil && ctx.Err() == nil {
		// The next check gets a new cluster.
		return "", errors.Join(stopErr, k.stopCluster())
	}
	return detail, err
}

var errTimeout = errors.New("timed out")

// poll calls done until it returns true or an error, or else returns errTimeout.
func poll(ctx context.Context, patience time.Duration, done func() (bool, error)) error {
	deadline := time.Now().Add(patience)
	for {
		if finished, err := done(); finished || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w after %s", errTimeout, patience)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}
