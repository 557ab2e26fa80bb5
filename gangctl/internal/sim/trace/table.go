package trace

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/agext/levenshtein"

	"caravan/gangctl/internal/sim/files"
)

const (
	// The header must be among the first lines, and of a sane length.
	maxTitleLines  = 100
	maxHeaderBytes = 64 << 10
)

// layout lists the columns that one kind of file must and may have.
type layout struct {
	required, optional []string
	maxRows            int
}

func (l layout) known() []string { return slices.Concat(l.required, l.optional) }

// table is a CSV file as people and spreadsheets save it.
type table struct {
	file      string
	separator rune
	// names has the header's cells, as columnName spells them, and columns their positions.
	names   []string
	columns map[string]int
	// headerLine is the header's line in the file, and body all that follows it.
	headerLine int
	body       []byte
	maxRows    int
}

// columnName makes "GPU Milli" and "gpu_milli" the same.
func columnName(cell string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(cell), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}), "_")
}

func openTable(file string, data []byte, l layout) (*table, error) {
	data, err := files.Text(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	t := findHeader(data, l)
	if t == nil {
		return nil, fmt.Errorf("%s: found no header; it needs the columns %s", file, strings.Join(l.required, ", "))
	}
	t.file, t.maxRows = file, l.maxRows
	if err := t.indexColumns(l); err != nil {
		return nil, fmt.Errorf("%s: line %d: %w", file, t.headerLine, err)
	}
	return t, nil
}

// findHeader returns the table under the first line that has all required columns. If there is none, it
// takes the line with the most known columns, so that the error can name what that line lacks.
func findHeader(data []byte, l layout) *table {
	var best *table
	mostKnown, known := 0, l.known()
	for number := 1; number <= maxTitleLines && len(data) > 0; number++ {
		var line []byte
		line, data, _ = bytes.Cut(data, []byte("\n"))
		for _, separator := range ",;\t|" {
			names := headerNames(line, separator, known)
			found := &table{separator: separator, names: names, headerLine: number, body: data}
			if countPresent(l.required, names) == len(l.required) {
				return found
			}
			if n := countPresent(known, names); n > mostKnown {
				best, mostKnown = found, n
			}
		}
	}
	return best
}

func countPresent(wanted, names []string) int {
	n := 0
	for _, name := range wanted {
		if slices.Contains(names, name) {
			n++
		}
	}
	return n
}

func newReader(data []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(data))
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = separator, -1, true
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

func headerNames(line []byte, separator rune, known []string) []string {
	cells, err := newReader(line[:min(len(line), maxHeaderBytes)], separator).Read()
	if err != nil {
		return nil
	}
	for i, cell := range cells {
		cells[i] = columnName(cell)
		for _, name := range known {
			if strings.ReplaceAll(name, "_", "") == cells[i] {
				cells[i] = name
			}
		}
	}
	return cells
}

// indexColumns fills in t.columns, and fails if a column is doubled, misspelt or missing.
func (t *table) indexColumns(l layout) error {
	known := l.known()
	t.columns = map[string]int{}
	for i, name := range t.names {
		if _, twice := t.columns[name]; twice && slices.Contains(known, name) {
			return fmt.Errorf("two columns are named %s", name)
		}
		t.columns[name] = i
	}
	for _, wanted := range known {
		if t.has(wanted) {
			continue
		}
		// To ignore a misspelt column would silently change the result.
		for _, name := range t.names {
			if len(wanted) >= 7 && len(name) <= len(wanted)+2 && !slices.Contains(known, name) && levenshtein.Distance(name, wanted, nil) <= 2 {
				return fmt.Errorf("unknown column %q; the nearest is %s", name, wanted)
			}
		}
		if slices.Contains(l.required, wanted) {
			return fmt.Errorf("the header lacks the column %s", wanted)
		}
	}
	return nil
}

func (t *table) has(column string) bool {
	_, ok := t.columns[column]
	return ok
}

// forEachRow visits every row that isn't blank, and returns the first error that a row has.
func (t *table) forEachRow(visit func(*row)) error {
	reader := newReader(t.body, t.separator)
	r := &row{table: t}
	for rows := 0; ; {
		cells, err := reader.Read()
		var syntax *csv.ParseError
		switch {
		case errors.As(err, &syntax):
			return fmt.Errorf("%s: line %d: %w", t.file, t.headerLine+syntax.StartLine, syntax.Err)
		case errors.Is(err, io.EOF) && rows == 0:
			return fmt.Errorf("%s: no rows below the header", t.file)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", t.file, err)
		case !slices.ContainsFunc(cells, isNotBlank):
			continue
		}
		line, _ := reader.FieldPos(0)
		r.cells, r.line = cells, t.headerLine+line
		rows++
		if rows > t.maxRows {
			return fmt.Errorf("%s: more than the limit of %d rows", t.file, t.maxRows)
		}
		r.checkWidth()
		if r.err == nil {
			visit(r)
		}
		if r.err != nil {
			return r.err
		}
	}
}

func isNotBlank(cell string) bool { return strings.TrimSpace(cell) != "" }
