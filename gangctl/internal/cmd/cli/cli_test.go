package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFlagsAndArguments(t *testing.T) {
	echo := func(flags *flag.FlagSet) Action {
		n := flags.Int("n", 0, "")
		return func(_ context.Context, std Streams, args []string) error {
			_, err := fmt.Fprint(std.Out, *n, args)
			return err
		}
	}
	root := Command{Name: "x", Sub: []Command{
		{Name: "mixed", Args: "A", Setup: echo}, {Name: "first", Args: "A", FlagsFirst: true, Setup: echo}, {Name: "bare", Setup: echo},
	}}
	for line, want := range map[string]string{
		"mixed a --n 2 b":   "2 [a b]",
		"mixed a -- -n 2":   "0 [a -n 2]",
		"first -n 1 a -n 2": "1 [a -n 2]",
		"bare a":            `x bare: unexpected argument "a"; see x bare -help` + "\n",
		"mixd":              `x: unknown command "mixd"; the nearest is "mixed"` + "\n",
	} {
		var out strings.Builder
		status := root.Run(t.Context(), Streams{Out: &out, Err: &out}, strings.Fields(line))
		require.Equal(t, want, out.String())
		require.Equal(t, strings.HasPrefix(want, "x"), status != 0, line)
	}
}

// failWith runs a command whose action fails.
func failWith(t *testing.T, err error) (output string, status int) {
	var out strings.Builder
	command := Command{Name: "x", Setup: func(*flag.FlagSet) Action {
		return func(context.Context, Streams, []string) error { return err }
	}}
	status = command.Run(t.Context(), Streams{Out: &out, Err: &out}, nil)
	return out.String(), status
}

func TestAnErrorCannotSteerTheTerminal(t *testing.T) {
	output, _ := failWith(t, errors.New("job \x1b[2J\r failed\nand so did another"))
	require.Equal(t, "x: job  [2J  failed\nand so did another\n", output)
}

func TestAnActionMayAskForTheUsage(t *testing.T) {
	output, status := failWith(t, flag.ErrHelp)
	require.Zero(t, status)
	require.Contains(t, output, "Usage: x")
}
