package history

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/postgrestest"
)

func testPostgresFails(t *testing.T, server *postgrestest.Server) {
	refuses := func(options Options, want string) {
		t.Helper()
		_, err := open(t, options).Check(t.Context())
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), server.Password)
	}
	address, file := server.NewDatabase(), filepath.Join(t.TempDir(), "password")
	refuses(Options{URL: server.NewDatabase("-E", "LATIN1", "-T", "template0")}, "has the encoding LATIN1")
	refuses(Options{URL: address + "x"}, "sslmode")
	refuses(Options{URL: strings.Replace(address, "@", "%zz@", 1)}, "not valid")
	refuses(Options{URL: strings.Replace(address, "@", "x@", 1)}, "password authentication failed")
	options := Options{URL: strings.Replace(address, ":"+server.Password, "", 1), PasswordFile: file}
	refuses(options, "read password_file")
	require.NoError(t, os.WriteFile(file, []byte(server.Password+"\n"), 0o600))

	early, late := open(t, options), open(t, options)
	write(t, early, retriedJob())
	server.Stop()
	for _, s := range []*Store{early, late} {
		assert.Error(t, s.Write(t.Context(), array()))
		assert.Error(t, s.Problem())
	}
	server.Start()
	for _, s := range []*Store{early, late} {
		write(t, s, array())
		assert.NoError(t, s.Problem())
		checkRetriedJob(t, s)
		checkArray(t, s)
	}

	blocker, err := late.open.Load().db.Begin()
	require.NoError(t, err)
	_, err = blocker.Exec("LOCK TABLE history")
	require.NoError(t, err)
	early.checkTimeout = 50 * time.Millisecond
	_, err = early.Check(t.Context())
	assert.Error(t, err)
	assert.Error(t, early.Problem(), "a database that hangs fails")
	require.NoError(t, blocker.Rollback())
	write(t, early, array())
	assert.NoError(t, early.Problem())
}

func TestAFullSQLiteTakesNothingOfABatchAndCanBeRead(t *testing.T) {
	s := open(t, Options{Path: filepath.Join(t.TempDir(), "history.db")})
	write(t, s, retriedJob())
	// The limit holds for one connection. SQLite reports it as it does a full disk.
	db := s.open.Load().db
	db.SetMaxOpenConns(1)
	limit := func(pages int) {
		_, err := db.Exec(fmt.Sprint("PRAGMA max_page_count = ", pages))
		require.NoError(t, err)
	}
	limit(1)
	large := array()
	large.Attempts[3].Members[0].Stdout = bytes.Repeat([]byte(rand.Text()), 10000)
	assert.ErrorContains(t, s.Write(t.Context(), large), "full")
	_, err := s.Check(t.Context())
	require.NoError(t, err)
	assert.Equal(t, map[string]float64{"alice": 3}, booked(t, s, byUser))
	assert.ErrorContains(t, s.Problem(), "write the history: database or disk is full")

	limit(1 << 20)
	write(t, s, large)
	assert.NoError(t, s.Problem())
	checkArray(t, s)
}

func TestACorruptSQLiteIsLeftAloneUntilItIsMovedAway(t *testing.T) {
	path, junk := filepath.Join(t.TempDir(), "history.db"), bytes.Repeat([]byte("junk"), 5000)
	require.NoError(t, os.WriteFile(path, junk, 0o600))
	s := open(t, Options{Path: path})
	assert.Error(t, s.Write(t.Context(), array()))
	assert.ErrorContains(t, s.Problem(), "not a database")
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, junk, after)

	require.NoError(t, os.Rename(path, path+".corrupt"))
	write(t, s, array())
	assert.NoError(t, s.Problem())
}

func TestNothingIsWrittenToADeletedFile(t *testing.T) {
	options := Options{Path: filepath.Join(t.TempDir(), "history.db")}
	s := open(t, options)
	write(t, s, retriedJob())
	require.NoError(t, os.Remove(options.Path))
	write(t, s, array())
	checkArray(t, open(t, options))
	info, err := os.Stat(options.Path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}
