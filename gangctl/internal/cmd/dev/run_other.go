//go:build !linux

package dev

import (
	"context"
	"errors"

	"caravan/gangctl/internal/cmd/cli"
)

func run(context.Context, cli.Streams, options) error {
	return errors.New("a local cluster needs Linux, as the plugins do")
}
