package history

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// tx is a transaction in either database.
type tx struct {
	*sql.Tx
	dialect    *dialect
	databaseID string
}

func (t *tx) exec(ctx context.Context, text string, args ...any) error {
	_, err := t.ExecContext(ctx, text, args...)
	return err
}

// each scans every row of a query into the targets, and calls visit after each.
func (t *tx) each(ctx context.Context, q *statement, text string, targets []any, visit func() error) error {
	rows, err := t.QueryContext(ctx, text, q.args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// column returns the only column of a query.
func column[T any](ctx context.Context, t *tx, q *statement, text string) (values []T, err error) {
	var value T
	err = t.each(ctx, q, text, []any{&value}, func() error {
		values = append(values, value)
		return nil
	})
	return values, err
}

// entries decodes the only column of a query.
func entries[T any](ctx context.Context, t *tx, q *statement, text string) (values []T, err error) {
	var entry []byte
	err = t.each(ctx, q, text, []any{&entry}, func() error {
		values = append(values, *new(T))
		return json.Unmarshal(entry, &values[len(values)-1])
	})
	return values, err
}

// insert adds rows, several with each statement. The rest follows the values.
func (t *tx) insert(ctx context.Context, into string, rows [][]any, rest string) error {
	const rowsAtOnce = 32
	for some := range slices.Chunk(rows, rowsAtOnce) {
		q, values := t.statement(), make([]string, len(some))
		for i, row := range some {
			parameters := make([]string, len(row))
			for j, value := range row {
				parameters[j] = q.arg(value)
			}
			values[i] = "(" + strings.Join(parameters, ",") + ")"
		}
		if err := t.exec(ctx, "INSERT INTO "+into+" VALUES "+strings.Join(values, ",")+" "+rest, q.args...); err != nil {
			return err
		}
	}
	return nil
}

// upsert adds rows to a table, or replaces some columns of those that it has. The first of the columns is its key.
func (t *tx) upsert(ctx context.Context, table, columns string, rows rowsByKey) error {
	names := strings.Split(columns, ", ")
	var assignments []string
	for _, name := range names[1:] {
		assignments = append(assignments, name+" = excluded."+name)
	}
	return t.insert(ctx, table+" ("+columns+")", rows.sorted(), "ON CONFLICT ("+names[0]+") DO UPDATE SET "+strings.Join(assignments, ", "))
}

// statement collects the arguments of one statement. Users' text reaches the database only as those.
type statement struct {
	dialect *dialect
	args    []any
}

func (t *tx) statement() *statement { return &statement{dialect: t.dialect} }

// arg returns the parameter that stands for a value.
func (q *statement) arg(value any) string {
	q.args = append(q.args, value)
	return "$" + strconv.Itoa(len(q.args))
}

// in returns the condition that a column has one of the values.
func (q *statement) in(name string, values []string) string {
	return name + " " + fmt.Sprintf(q.dialect.in, q.arg(q.dialect.list(append([]string{}, values...))))
}

// key returns the form that a text has in a column. That is the text itself, unless PostgreSQL would refuse it
// for a NUL, for not being UTF-8, or as too long for an index. A digest then keeps different texts apart.
func key(text string) string {
	const longest = 400
	if len(text) <= longest && utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return text
	}
	// An entry's JSON has U+FFFD for each byte that is not UTF-8. The key must be the same after decoding that.
	text = string([]rune(text))
	if len(text) <= longest && !strings.Contains(text, "\x00") {
		return text
	}
	start := strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), longest/2)], "\x00", "\uFFFD"), "")
	return fmt.Sprintf("%s~%.12x", start, sha256.Sum256([]byte(text)))
}

func keys(texts []string) []string {
	result := make([]string, len(texts))
	for i, text := range texts {
		result[i] = key(text)
	}
	return result
}

// notYet is the time of what has not happened.
const notYet = math.MaxInt64

// micros returns 0 for the zero time, and for any other before 1970.
func micros(t time.Time) int64 { return max(t.UnixMicro(), 0) }

func microsOrNotYet(t time.Time) int64 {
	if t.IsZero() {
		return notYet
	}
	return micros(t)
}
