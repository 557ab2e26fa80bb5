// Package sheet writes CSV that is safe to open in a spreadsheet.
package sheet

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"caravan/gangctl/internal/report"
)

// CSV writes rows for a spreadsheet or a script. Errors show in Flush.
type CSV struct{ writer *csv.Writer }

// New returns one that writes to w.
func New(w io.Writer) CSV { return CSV{csv.NewWriter(w)} }

// formulaStart matches where a spreadsheet could begin to read a formula. In many countries a semicolon begins a cell too.
var formulaStart = regexp.MustCompile(`(^|;)([\s\pZ"]*[-=+@－＝＋＠])`)

// Row adds a line. Times are in UTC, and a zero time or a nil pointer is an empty cell. In text, control characters become
// spaces, and an apostrophe goes before what a spreadsheet would take for a formula.
func (c CSV) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = csvCell(cell)
	}
	_ = c.writer.Write(texts) // The writer keeps the error for Flush.
}

func csvCell(cell any) string {
	switch value := cell.(type) {
	case int:
		return strconv.Itoa(value)
	case float64:
		return strconv.FormatFloat(value, 'f', 6, 64)
	case *int:
		return csvUnlessNil(value)
	case *float64:
		return csvUnlessNil(value)
	case time.Time:
		if value.IsZero() {
			return ""
		}
		return value.UTC().Format(time.RFC3339)
	}
	return formulaStart.ReplaceAllString(report.Printable(fmt.Sprint(cell)), "$1'$2")
}

func csvUnlessNil[T any](value *T) string {
	if value == nil {
		return ""
	}
	return csvCell(*value)
}

// Flush writes what is buffered, and returns the first error so far.
func (c CSV) Flush() error {
	c.writer.Flush()
	return c.writer.Error()
}
