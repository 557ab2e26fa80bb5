package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Options say which database to use: PostgreSQL if URL is set, and otherwise the SQLite file at Path.
type Options struct {
	Path string
	URL  string
	// PasswordFile, if set, is read for each new connection to PostgreSQL.
	PasswordFile string
}

// Store is the history in one database. It connects when it is first used, and again after a failure. Several
// goroutines, and several controllers, may use one database at once.
type Store struct {
	options      Options
	dialect      *dialect
	migrations   []string
	checkTimeout time.Duration
	// connecting is held while open is replaced.
	connecting *semaphore.Weighted
	open       atomic.Pointer[connection]
	closed     atomic.Bool
	// readers leaves a connection for the writer, however many queries there are.
	readers  *semaphore.Weighted
	failures failures
}

const maxReaders = 4

// connection is a database whose schema was up to date when it was opened.
type connection struct {
	db *sql.DB
	id string
	// file is nil for PostgreSQL.
	file fs.FileInfo
}

// New returns a store. It touches neither the disk nor the network.
func New(options Options) *Store {
	s := &Store{
		options: options, dialect: sqliteDialect, migrations: migrations, checkTimeout: 10 * time.Second,
		connecting: semaphore.NewWeighted(1), readers: semaphore.NewWeighted(maxReaders),
	}
	if options.URL != "" {
		s.dialect = postgresDialect
	}
	return s
}

// Close ends the store's use. It waits for the statements that are under way.
func (s *Store) Close() error {
	s.closed.Store(true)
	if c := s.open.Swap(nil); c != nil {
		return c.db.Close()
	}
	return nil
}

// Check connects if need be, and returns the database's ID. That is the same for all who share the database.
// Connecting may migrate, and has as long as the context allows. Once connected, a database that hangs fails soon.
func (s *Store) Check(ctx context.Context) (id string, err error) {
	if s.open.Load() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.checkTimeout)
		defer cancel()
	}
	err = s.transact(ctx, checking, func(t *tx) error {
		id = t.databaseID
		return nil
	})
	return id, err
}

// Problem returns what has lately gone wrong with the database, or nil. It never waits.
func (s *Store) Problem() error { return s.failures.current(time.Now()) }

func (s *Store) connect(ctx context.Context) (*connection, error) {
	if err := s.connecting.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.connecting.Release(1)
	if s.closed.Load() {
		return nil, errors.New("the history is closed")
	}
	if c := s.open.Load(); c != nil {
		if c.file == nil || isStillAt(c.file, s.options.Path) {
			return c, nil
		}
		// SQLite would go on writing to a file that has been moved or deleted.
		s.disconnect(c)
	}
	c := new(connection)
	var err error
	if s.dialect == postgresDialect {
		c.db, err = openPostgres(s.options.URL, s.options.PasswordFile)
	} else {
		c.db, c.file, err = openSQLite(s.options.Path)
	}
	if err != nil {
		return nil, err
	}
	if err := s.prepare(ctx, c); err != nil {
		return nil, errors.Join(err, c.db.Close())
	}
	s.open.Store(c)
	return c, nil
}

func isStillAt(file fs.FileInfo, path string) bool {
	now, err := os.Stat(path)
	return err == nil && os.SameFile(file, now)
}

func (s *Store) prepare(ctx context.Context, c *connection) error {
	c.db.SetMaxOpenConns(maxReaders + 2)
	c.db.SetMaxIdleConns(maxReaders)
	if s.dialect == postgresDialect {
		if err := checkEncoding(ctx, c.db); err != nil {
			return err
		}
	}
	// A database that is up to date needs no write, so one that is full can still be read.
	var version int
	if c.db.QueryRowContext(ctx, `SELECT version, id FROM history`).Scan(&version, &c.id) == nil && version >= len(s.migrations) {
		return checkVersion(version, len(s.migrations))
	}
	return s.inTransaction(ctx, c, writing, func(t *tx) (err error) {
		c.id, err = migrate(ctx, t, s.migrations)
		return err
	})
}

func (s *Store) disconnect(c *connection) {
	if s.open.CompareAndSwap(c, nil) {
		_ = c.db.Close() // It has already failed.
	}
}

// transact runs a transaction on a schema of the version that this release knows, and notes how that went.
func (s *Store) transact(ctx context.Context, purpose purpose, do func(*tx) error) error {
	c, err := s.connect(ctx)
	reached := false
	if err == nil {
		err = s.inTransaction(ctx, c, purpose, func(t *tx) error {
			var version int
			if err := t.QueryRowContext(ctx, `SELECT version FROM history`).Scan(&version); err != nil {
				return err
			}
			if err := checkVersion(version, len(s.migrations)); err != nil {
				return err
			}
			reached = true
			return do(t)
		})
	}
	// A caller who has left, or whose query was too large for their patience, says nothing about the database.
	if errors.Is(ctx.Err(), context.Canceled) || ctx.Err() != nil && purpose == reading || errors.Is(err, ErrNotFound) {
		return err
	}
	if !reached {
		purpose = checking
		if c != nil {
			s.disconnect(c) // The operator may put another database in its place.
		}
	}
	if err != nil {
		err = fmt.Errorf("%s the history: %w", purpose, err)
	}
	s.failures.note(purpose, err, time.Now())
	return err
}

func (s *Store) inTransaction(ctx context.Context, c *connection, purpose purpose, do func(*tx) error) error {
	options, first := &sql.TxOptions{}, s.dialect.beginWrite
	if s.dialect == postgresDialect {
		// A writer must see what was committed while it waited for the lock, whatever the server's default is.
		options.Isolation = sql.LevelReadCommitted
	}
	if purpose != writing {
		options, first = &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead}, s.dialect.beginRead
	}
	begun, err := c.db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = begun.Rollback() }() // After a commit it does nothing.
	t := &tx{Tx: begun, dialect: s.dialect, databaseID: c.id}
	if first != "" {
		if err := t.exec(ctx, first); err != nil {
			return err
		}
	}
	if err := do(t); err != nil {
		return err
	}
	return begun.Commit()
}

// read runs queries that all see the database as it was at one moment.
func (s *Store) read(ctx context.Context, do func(*tx) error) error {
	if err := s.readers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.readers.Release(1)
	return s.transact(ctx, reading, do)
}
