package sim

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"caravan/gangctl/internal/cmd/cli"
)

// metric is a row of a table that has a column for each result.
type metric[T any] struct {
	name  string
	value func(T) string
}

func printTable[T any](w io.Writer, heading string, results []T, metrics []metric[T]) error {
	width := 0
	for _, m := range metrics {
		width = max(width, len(m.name))
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 0, ' ', tabwriter.AlignRight)
	for _, m := range metrics {
		fmt.Fprintf(table, "%-*s\t", width, m.name)
		for _, result := range results {
			fmt.Fprintf(table, "   %s\t", m.value(result))
		}
		fmt.Fprintln(table)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "%s\n\n%s", heading, text.String())
	return err
}

// printJSON prints an object for one policy, and a list for several.
func printJSON[T any](w io.Writer, results []T) error {
	if len(results) == 1 {
		return cli.PrintJSON(w, results[0])
	}
	return cli.PrintJSON(w, results)
}

func percent(value float64) string { return fmt.Sprintf("%.2f%%", value) }

// save leaves the file alone unless write succeeds.
func save(path string, write func(io.Writer) error) error {
	var data bytes.Buffer
	if err := write(&data); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return os.WriteFile(path, data.Bytes(), 0o644)
}
