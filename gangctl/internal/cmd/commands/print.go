// Package commands has the commands that ask the controller about jobs, GPUs and queues.
package commands

import (
	"context"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/internal/names"
)

// listing returns the Setup of a command that fetches something and prints it, as JSON or not.
func listing[T any](fetch func(*remote.Client, context.Context) (T, error), show func(io.Writer, T) error) func(*flag.FlagSet) cli.Action {
	return func(flags *flag.FlagSet) cli.Action {
		connection, asJSON := remote.NewFlags(flags), flags.Bool("json", false, "print JSON")
		return func(ctx context.Context, std cli.Streams, _ []string) error {
			client, err := connection.Connect(std.Err)
			if err != nil {
				return err
			}
			answer, err := fetch(client, ctx)
			if err != nil {
				return err
			}
			return output(std.Out, *asJSON, answer, show)
		}
	}
}

func output[T any](w io.Writer, asJSON bool, answer T, show func(io.Writer, T) error) error {
	if !asJSON {
		return show(w, answer)
	}
	return cli.PrintJSON(w, answer)
}

// table lines up columns.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = cli.Printable(fmt.Sprint(cell)); texts[i] == "" && i < len(cells)-1 {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(t, strings.Join(texts, "\t"))
}

func number(value float64) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(value, 'f', 3, 64), "0"), ".")
}

func gpus(milli int) string { return number(float64(milli) / names.WholeGPU) }

func clock(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Local().Format(time.DateTime)
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}
