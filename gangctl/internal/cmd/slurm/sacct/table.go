package sacct

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
)

// This file has the tables that sacct and sacctmgr share.

// overflow is what becomes of a value that is wider than its column.
type overflow int

const (
	marked overflow = iota
	whole
	cut
)

// field is one column. A negative width aligns it to the left.
type field[Row any] struct {
	name     string
	width    int
	text     func(Row) string
	overflow overflow
	// unknown says that its values are only what Slurm prints where it has none.
	unknown bool
}

var tableOptions = []getopt.Option{
	{Name: "noheader", Short: "n", Help: "no lines of headers"},
	{Name: "parsable", Short: "p", Help: "end each value with |"},
	{Name: "parsable2", Short: "P", Help: "put | between the values"},
}

// chooseColumns reads a list such as JobID,JobName%-30. A name may be cut short, and then means the first field that
// begins so. If one is unknown, it returns that as bad.
func chooseColumns[Row any](fields []field[Row], names []string) (columns []field[Row], bad string) {
	for _, item := range names {
		name, widthText, hasWidth := strings.Cut(strings.ToLower(strings.TrimSpace(item)), "%")
		i := slices.IndexFunc(fields, func(f field[Row]) bool { return strings.ToLower(f.name) == name })
		if i < 0 && name != "" {
			i = slices.IndexFunc(fields, func(f field[Row]) bool { return strings.HasPrefix(strings.ToLower(f.name), name) })
		}
		digits, left := strings.CutPrefix(widthText, "-")
		width, err := view.ParseWidth(digits)
		if err != nil || i < 0 && name != "all" {
			return nil, item
		}
		chosen := slices.Clone(fields)
		if name != "all" {
			chosen = chosen[i : i+1]
		}
		for _, column := range chosen {
			if hasWidth && width > 0 {
				if column.width = width; left {
					column.width = -width
				}
			}
			columns = append(columns, column)
		}
	}
	return columns, ""
}

// printTable obeys tableOptions, and --delimiter.
func printTable[Row any](r *getopt.Run, columns []field[Row], rows []Row) error {
	w := bufio.NewWriterSize(r.Out, 64<<10)
	parsable, trailing := r.Has("parsable") || r.Has("parsable2"), !r.Has("parsable2")
	delimiter, given := r.Last("delimiter")
	if !given || !parsable {
		delimiter = view.Either(parsable, "|", " ")
	}
	line := func(cell func(field[Row]) (string, overflow)) {
		for i, column := range columns {
			text, overflow := cell(column)
			if text = report.Printable(text); !parsable {
				text = fit(text, column.width, overflow)
			}
			_, _ = w.WriteString(text) // Flush returns the first error.
			if trailing || i < len(columns)-1 {
				_, _ = w.WriteString(delimiter)
			}
		}
		fmt.Fprintln(w)
	}
	if !r.Has("noheader") {
		line(func(f field[Row]) (string, overflow) { return f.name, cut })
	}
	if !r.Has("noheader") && !parsable {
		line(func(f field[Row]) (string, overflow) { return strings.Repeat("-", max(f.width, -f.width)), cut })
	}
	for _, row := range rows {
		line(func(f field[Row]) (string, overflow) { return f.text(row), f.overflow })
	}
	return w.Flush()
}

func fit(text string, signedWidth int, overflow overflow) string {
	width := max(signedWidth, -signedWidth)
	switch {
	case utf8.RuneCountInString(text) <= width || overflow == whole:
		return view.Pad(text, width, signedWidth > 0)
	case overflow == cut:
		return view.Cut(text, width)
	}
	return fmt.Sprintf("%.*s+", width-1, text)
}
