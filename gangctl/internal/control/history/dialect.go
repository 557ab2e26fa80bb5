package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // It registers the driver "sqlite".

	"caravan/gangctl/internal/config"
)

// dialect has all that differs between the two databases.
type dialect struct {
	// types fills in the migrations' words in braces.
	types *strings.Replacer
	// beginWrite and beginRead, if set, are the first statements of a transaction.
	beginWrite, beginRead string
	// least and greatest name those functions.
	least, greatest string
	// position names the function that finds a text in another, and jsonText has %s for a column of JSON and for one of its fields.
	position, jsonText string
	// bytewise follows a text that is no column, so that it is treated as the columns of {text} are.
	bytewise string
	// in follows a column, and has %s for a parameter whose value comes from list.
	in   string
	list func([]string) any
}

var sqliteDialect = &dialect{
	types: strings.NewReplacer("{text}", "TEXT", "{bytes}", "BLOB", "{clustered}", "WITHOUT ROWID"),
	least: "min", greatest: "max",
	position: "instr", jsonText: "(%s ->> '%s')",
	in: "IN (SELECT value FROM json_each(%s))",
	list: func(values []string) any {
		text, _ := json.Marshal(values) // Strings always encode.
		return string(text)
	},
}

var postgresDialect = &dialect{
	types: strings.NewReplacer("{text}", `TEXT COLLATE "C"`, "{bytes}", "BYTEA", "{clustered}", ""),
	// Writers take turns, as in SQLite. The timeout frees the lock of a controller that has frozen. The number is arbitrary.
	beginWrite: `SET LOCAL idle_in_transaction_session_timeout = '30s'; SELECT pg_advisory_xact_lock(4656465646564656)`,
	// The best plan depends on the length of the period, and compiling one takes longer than it saves. A month's
	// bill by job is sorted in that much memory.
	beginRead: `SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL jit = off; SET LOCAL work_mem = '64MB'`,
	least:     "least", greatest: "greatest",
	position: "strpos", jsonText: "(%s::json ->> '%s')",
	bytewise: ` COLLATE "C"`,
	in:       "= ANY(%s)",
	list:     func(values []string) any { return values },
}

// openSQLite makes the file if there is none. Only its owner may read it, since jobspecs can hold secrets.
func openSQLite(path string) (*sql.DB, fs.FileInfo, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return nil, nil, err
	}
	// A file that exists is not opened here, since closing it would drop this process's locks on it.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	// A sender forgets what was written, so each commit must reach the disk.
	settings := url.Values{"_txlock": {"immediate"}, "_pragma": {
		"busy_timeout(5000)", "journal_mode(WAL)", "synchronous(FULL)", "journal_size_limit(67108864)", "temp_store(MEMORY)", "cache_size(-16384)",
	}}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: settings.Encode()}).String())
	return db, info, err
}

func openPostgres(address, passwordFile string) (*sql.DB, error) {
	settings, err := pgx.ParseConfig(address)
	if err != nil {
		// The error quotes the URL, and can't always tell which part is the password. Its cause quotes neither.
		cause := errors.Unwrap(err)
		if cause == nil || errors.As(cause, new(*url.Error)) {
			cause = errors.New("see PostgreSQL's manual for their forms")
		}
		return nil, fmt.Errorf("the URL or a PG variable is not valid: %w", cause)
	}
	if settings.ConnectTimeout == 0 {
		settings.ConnectTimeout = 5 * time.Second
	}
	settings.RuntimeParams["client_encoding"] = "UTF8"
	return stdlib.OpenDB(*settings, stdlib.OptionBeforeConnect(func(_ context.Context, c *pgx.ConnConfig) error {
		if passwordFile == "" {
			return nil
		}
		password, err := config.ReadSecret(passwordFile)
		if err != nil {
			return fmt.Errorf("read password_file: %w", err)
		}
		c.Password = password
		return nil
	})), nil
}

// checkEncoding refuses a PostgreSQL database that would one day refuse a user's text.
func checkEncoding(ctx context.Context, db *sql.DB) error {
	var encoding string
	if err := db.QueryRowContext(ctx, `SHOW server_encoding`).Scan(&encoding); err != nil {
		return err
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return fmt.Errorf("the database has the encoding %s: make one with UTF8", encoding)
	}
	return nil
}
