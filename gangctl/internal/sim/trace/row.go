package trace

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// row is a line of a table. Its getters return 0 for a bad cell, and keep the first error.
type row struct {
	*table
	cells []string
	line  int
	err   error
}

func (r *row) fail(column, format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%s: line %d, column %s: %s", r.file, r.line, column, fmt.Sprintf(format, args...))
	}
}

// checkWidth refuses a row whose cells may have slipped into other columns, or that was cut off.
func (r *row) checkWidth() {
	width := len(r.names)
	for r.names[width-1] == "" {
		width--
	}
	switch {
	case len(r.cells) < width:
		r.fail(r.names[len(r.cells)], "missing: the row has %d cells, and the header %d", len(r.cells), width)
	case slices.ContainsFunc(r.cells[width:], isNotBlank):
		r.fail(strconv.Itoa(len(r.cells)), "the row has %d cells, and the header only %d", len(r.cells), width)
	}
}

// raw returns a cell without the space around it, or "" if there is no such column.
func (r *row) raw(column string) string {
	if at, ok := r.columns[column]; ok && at < len(r.cells) {
		return strings.TrimSpace(r.cells[at])
	}
	return ""
}

// text is raw, but returns "" for the words that tools write into an empty cell.
func (r *row) text(column string) string {
	cell := r.raw(column)
	if len(cell) <= 4 && slices.Contains([]string{"nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", `\n`}, strings.ToLower(cell)) {
		return ""
	}
	return cell
}

// boolean returns false for an empty cell.
func (r *row) boolean(column string) bool {
	switch strings.ToLower(r.text(column)) {
	case "true", "yes", "1", "1.0":
		return true
	case "", "false", "no", "0", "0.0":
	default:
		r.fail(column, "%.40q is neither true nor false", r.raw(column))
	}
	return false
}

// name returns a cell that must not be empty.
func (r *row) name(column string) string {
	cell := r.raw(column)
	if cell == "" {
		r.fail(column, "is empty")
	}
	if slices.ContainsFunc([]string{"total", "totals", "grand total", "subtotal"}, func(word string) bool {
		return strings.EqualFold(strings.TrimSuffix(cell, ":"), word)
	}) {
		r.fail(column, "%q looks like a row of sums; remove the row, or rename it", cell)
	}
	return strings.Clone(cell)
}

// list returns the items of a cell such as "A100|V100".
func (r *row) list(column string) []string {
	var words []string
	for word := range strings.SplitSeq(r.text(column), "|") {
		if word = strings.TrimSpace(word); word != "" {
			words = append(words, word)
		}
	}
	return words
}

// number returns a cell that must hold a number from low to high.
func (r *row) number(column string, low, high float64) float64 {
	cell := r.raw(column)
	value, problem := parseNumber(cell, r.separator)
	switch {
	case cell == "":
		r.fail(column, "is empty, and needs a number")
	case problem != "":
		r.fail(column, "%.40q %s", cell, problem)
	case value < 0 && low >= 0:
		r.fail(column, "%.40s is negative", cell)
	case value < low || value > high:
		r.fail(column, "%.40s is not between %.0f and %.0f", cell, low, high)
	default:
		return value
	}
	return 0
}

func (r *row) integer(column string, low, high float64) int64 {
	value := r.number(column, low, high)
	if value != math.Trunc(value) {
		r.fail(column, "%.40s is not a whole number", r.raw(column))
	}
	return int64(value)
}

// amount returns a CPU or memory figure, or absent if the file has no such column.
func (r *row) amount(column string, absent int64) int64 {
	if !r.has(column) {
		return absent
	}
	return r.integer(column, 0, maxAmount)
}

var (
	plainNumber = regexp.MustCompile(`^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$`)
	// oneGroup is a number such as 12,000, whose mark may divide thousands or start decimals.
	oneGroup = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)
	// grouped captures the mark between thousands.
	grouped = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(?:(,)\d{3}(?:,\d{3})*(?:\.\d+)?|(\.)\d{3}(?:\.\d{3})*(?:,\d+)?|([ '’\x{a0}\x{202f}])\d{3}(?:[ '’\x{a0}\x{202f}]\d{3})*(?:[.,]\d+)?)$`)
)

// parseNumber returns a number, or what is wrong with the cell. A file that has commas between
// its cells has points before its decimals; any other may have either.
func parseNumber(cell string, separator rune) (value float64, problem string) {
	if n, err := strconv.ParseInt(cell, 10, 64); err == nil {
		return float64(n), ""
	}
	if oneGroup.MatchString(cell) {
		if separator != ',' {
			return 0, "is ambiguous; write it without a mark between thousands, or with other than three decimals"
		}
		cell = strings.ReplaceAll(cell, ",", "")
	} else if marks := grouped.FindStringSubmatch(cell); marks != nil {
		cell = strings.ReplaceAll(cell, marks[1]+marks[2]+marks[3], "")
	}
	value, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	if err != nil || !plainNumber.MatchString(cell) {
		return 0, "is not a number"
	}
	return value, ""
}
