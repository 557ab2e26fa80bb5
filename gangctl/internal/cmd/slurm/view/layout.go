package view

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"caravan/gangctl/internal/report"
)

// Field is something that squeue or sinfo can show of a row.
type Field[Row any] struct {
	// Letter names it in --format, or is "". Names has its names in --Format, in lower case and with spaces between them.
	Letter, Names string
	Header        string
	Text          func(Row) string
	// Order is set for a field that isn't sorted by its text.
	Order func(a, b Row) int
	// Duration marks a length of time, which overflows a column that is aligned to the right, as in Slurm.
	Duration bool
}

// Fields are all those of a command, in the order of %all.
type Fields[Row any] []Field[Row]

// TextField returns a field that is sorted by its text.
func TextField[Row any](letter, names, header string, text func(Row) string) Field[Row] {
	return Field[Row]{Letter: letter, Names: names, Header: header, Text: text}
}

// FixedField returns a field that is the same in every row.
func FixedField[Row any](letter, names, header, text string) Field[Row] {
	return TextField(letter, names, header, func(Row) string { return text })
}

// NumberField returns a field that is an integer.
func NumberField[Row any](letter, names, header string, number func(Row) int) Field[Row] {
	return TextField(letter, names, header, func(row Row) string { return Number(number(row)) }).SortedBy(By(number))
}

// SortedBy returns the field with an Order.
func (f Field[Row]) SortedBy(order func(a, b Row) int) Field[Row] {
	f.Order = order
	return f
}

// AsDuration returns the field with Duration set.
func (f Field[Row]) AsDuration() Field[Row] {
	f.Duration = true
	return f
}

// By returns the Order of a field that goes by a number.
func By[Row any, N int | int64](number func(Row) N) func(a, b Row) int {
	return func(a, b Row) int { return cmp.Compare(number(a), number(b)) }
}

func (f Fields[Row]) find(is func(Field[Row]) bool) *Field[Row] {
	if i := slices.IndexFunc(f, is); i >= 0 {
		return &f[i]
	}
	return nil
}

func (f Fields[Row]) byLetter(letter string) *Field[Row] {
	return f.find(func(field Field[Row]) bool { return letter != "" && field.Letter == letter })
}

func (f Fields[Row]) byName(name string) *Field[Row] {
	return f.find(func(field Field[Row]) bool {
		return slices.Contains(strings.Fields(field.Names), strings.ToLower(name))
	})
}

// Column is a field in a format, or only text if Field is nil. A Width of 0 is that of the text.
type Column[Row any] struct {
	*Field[Row]
	Width  int
	Right  bool
	Suffix string
}

// Layout is a format that has been read.
type Layout[Row any] []Column[Row]

// MaxWidth is that of the widest column.
const MaxWidth = 10_000

// ParseWidth reads the digits of a column's width. None are 0.
func ParseWidth(digits string) (int, error) {
	width, err := strconv.Atoi(cmp.Or(digits, "0"))
	if err != nil || width < 0 || width > MaxWidth {
		return 0, fmt.Errorf("the width %.20q is not a number up to %d", digits, MaxWidth)
	}
	return width, nil
}

var (
	shortColumn = regexp.MustCompile(`(?s)%(\.?)(\d*)(.?)([^%]*)`)
	longColumn  = regexp.MustCompile(`(?s)^([^:]*)(:(\.?)(\d*)(.*))?$`)
)

// ParseShort reads a format of -o, such as "%.18i %j". If a letter is unknown, the error has only that.
func (f Fields[Row]) ParseShort(format string) (Layout[Row], error) {
	if strings.EqualFold(format, "%all") {
		var layout Layout[Row]
		for i := range f {
			if f[i].Letter != "" {
				layout = append(layout, Column[Row]{Field: &f[i], Suffix: "|"})
			}
		}
		layout[len(layout)-1].Suffix = ""
		return layout, nil
	}
	prefix, _, _ := strings.Cut(format, "%")
	layout := Layout[Row]{{Suffix: prefix}}
	for _, match := range shortColumn.FindAllStringSubmatch(format, -1) {
		width, err := ParseWidth(match[2])
		column := Column[Row]{Field: f.byLetter(match[3]), Width: width, Right: match[1] != "", Suffix: match[4]}
		switch {
		case err != nil:
			return nil, err
		case match[3] == "%":
			column.Suffix = "%" + column.Suffix
		case column.Field == nil:
			return nil, errors.New(match[3])
		}
		layout = append(layout, column)
	}
	return layout, nil
}

// ParseLong reads a format of -O, such as "JobID:.10,Name". If a name is unknown, the error has only that.
func (f Fields[Row]) ParseLong(format string) (layout Layout[Row], err error) {
	const defaultWidth = 20
	for _, item := range List(format) {
		match := longColumn.FindStringSubmatch(item)
		column := Column[Row]{Field: f.byName(strings.TrimSpace(match[1])), Width: defaultWidth, Right: match[3] != "", Suffix: match[5]}
		if column.Field == nil {
			return nil, errors.New(match[1])
		}
		if match[2] != "" {
			if column.Width, err = ParseWidth(match[4]); err != nil {
				return nil, err
			}
		}
		layout = append(layout, column)
	}
	return layout, nil
}

// Print writes the rows, and above them the headers if those are wanted.
func (l Layout[Row]) Print(out io.Writer, rows []Row, headers bool) error {
	w := bufio.NewWriterSize(out, 64<<10)
	line := func(text func(Column[Row]) string) {
		for _, column := range l {
			if column.Field != nil {
				_, _ = w.WriteString(Pad(text(column), column.Width, column.Right))
			}
			_, _ = w.WriteString(column.Suffix)
		}
		_ = w.WriteByte('\n') // Flush returns the first error.
	}
	if headers {
		line(func(c Column[Row]) string { return Cut(c.Header, c.Width) })
	}
	for _, row := range rows {
		line(func(c Column[Row]) string { return c.cell(row) })
	}
	return w.Flush()
}

func (c Column[Row]) cell(row Row) string {
	if c.Duration && c.Right {
		return c.Text(row)
	}
	return Cut(report.Printable(c.Text(row)), c.Width)
}

// Cut returns at most so many characters of a text, or all of it for a width of 0.
func Cut(text string, width int) string {
	if width == 0 || len(text) <= width {
		return text
	}
	return fmt.Sprintf("%.*s", width, text)
}

// Pad adds spaces to a text that is narrower than a width.
func Pad(text string, width int, right bool) string {
	spaces := strings.Repeat(" ", max(0, width-utf8.RuneCountInString(text)))
	if right {
		return spaces + text
	}
	return text + spaces
}
