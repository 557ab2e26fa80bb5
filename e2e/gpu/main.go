// Command gpu is the program "run" of the kit that `make test-gpu-kit` builds. It checks Caravan on
// the machine's GPUs, in local clusters of its own, and prints a report. docs/real-hardware.md
// describes the checks. The other programs are in the folder "bin" beside it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"caravan/internal/localcluster"
)

// rootProblemKey tells a process that root has handed over to it, and why.
const rootProblemKey = "CARAVAN_TEST_ROOT_PROBLEM"

type options struct {
	// only and skip match the names of checks, unless they are nil.
	only, skip *regexp.Regexp
	useBusy    bool
	torchOnCPU bool
	// standIns is a folder with stand-ins for NVIDIA's libraries and programs, or empty.
	standIns string
	// isolation is the one level to use, or empty for the best that the machine allows.
	isolation string
}

func main() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A closed pipe must not cut the clean-up short.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	status, err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "The checks could not run:", err)
		status = 1
	}
	os.Exit(status)
}

func run(ctx context.Context) (status int, err error) {
	o, err := parseOptions()
	if err != nil {
		return 0, err
	}
	if err := localcluster.CheckRoot(); err != nil {
		return localcluster.RerunWithoutRoot(ctx, rootProblemKey+"="+err.Error())
	}
	k, err := newKit(ctx, o)
	if err != nil {
		return 0, err
	}
	if passed, err := k.checkAll(ctx, os.Stdout); !passed {
		return 1, err
	}
	return 0, nil
}

func parseOptions() (options, error) {
	o := options{isolation: os.Getenv("CARAVAN_TEST_ISOLATION")}
	flags := flag.NewFlagSet("run", flag.ExitOnError)
	flags.Func("only", "run only the checks whose names match a `pattern`", checkPattern(&o.only))
	flags.Func("skip", "skip the checks whose names match a `pattern`", checkPattern(&o.skip))
	flags.Func("test.run", "an older name for -only `pattern`", checkPattern(&o.only))
	flags.Func("test.skip", "an older name for -skip `pattern`", checkPattern(&o.skip))
	flags.BoolVar(&o.useBusy, "use-busy", false, "also use GPUs on which other programs hold memory, as a desktop does")
	flags.BoolVar(&o.torchOnCPU, "torch-on-cpu", false, "let PyTorch compute on the CPU, which only tests the checks themselves")
	flags.StringVar(&o.standIns, "stand-ins", "", "take NVIDIA's libraries and programs from a `folder` of stand-ins, which only tests the checks themselves")
	_ = flags.Parse(os.Args[1:]) // It exits on an error.
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	case !slices.Contains([]string{"", "required", "partial", "none"}, o.isolation):
		return o, fmt.Errorf("CARAVAN_TEST_ISOLATION must be required, partial or none, not %q", o.isolation)
	}
	return o, nil
}

// checkPattern parses a pattern that must match some check. What precedes a slash is dropped, as
// the checks were once subtests.
func checkPattern(into **regexp.Regexp) func(string) error {
	return func(text string) (err error) {
		if *into, err = regexp.Compile(text[strings.LastIndexByte(text, '/')+1:]); err != nil {
			return err
		}
		var names []string
		for _, c := range checks {
			names = append(names, c.name)
		}
		if !slices.ContainsFunc(names, (*into).MatchString) {
			return errors.New("it matches none of " + strings.Join(names, ", "))
		}
		return nil
	}
}
