package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/term"

	"caravan/gangctl/internal/cmd/cli"
)

func descriptor(stream any) int {
	if file, ok := stream.(*os.File); ok {
		return int(file.Fd())
	}
	return -1
}

// withRawTerminal calls run with the terminal in raw mode, so that every key reaches the command. The
// channel gets the window's size at once, and again when it changes.
func withRawTerminal(ctx context.Context, std cli.Streams, run func(<-chan api.TerminalSize) error) error {
	before, err := term.MakeRaw(descriptor(std.In))
	if err != nil {
		return fmt.Errorf("set up the terminal: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sizes := make(chan api.TerminalSize)
	go watchSize(ctx, descriptor(std.Out), sizes)
	return errors.Join(run(sizes), term.Restore(descriptor(std.In), before))
}

func watchSize(ctx context.Context, terminal int, sizes chan<- api.TerminalSize) {
	changes := make(chan os.Signal, 1)
	changes <- syscall.SIGWINCH
	signal.Notify(changes, syscall.SIGWINCH)
	defer signal.Stop(changes)
	var size api.TerminalSize
	var unsent chan<- api.TerminalSize
	for {
		select {
		case <-changes:
			if width, height, err := term.GetSize(terminal); err == nil {
				size, unsent = api.TerminalSize{Width: width, Height: height}, sizes
			}
		case unsent <- size:
			unsent = nil
		case <-ctx.Done():
			return
		}
	}
}
