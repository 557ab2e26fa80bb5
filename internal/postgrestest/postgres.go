// Package postgrestest runs a real PostgreSQL server for a test.
package postgrestest

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Server listens on loopback, and demands a password.
type Server struct {
	// Password is that of the user "caravan", who may do everything.
	Password string

	t             testing.TB
	programs, dir string
	port          string
	account       *syscall.Credential
	process       *os.Process
	exited        chan struct{}
}

// Start starts a server that ends with the test. The test fails if PostgreSQL is not installed.
func Start(t testing.TB) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "caravan-postgres-")
	require.NoError(t, err)
	s := &Server{Password: rand.Text(), t: t, programs: findPrograms(t), dir: dir, port: claimPort(t), account: account(t)}
	t.Cleanup(func() {
		s.Stop()
		require.NoError(t, os.RemoveAll(dir))
	})
	if s.account != nil {
		require.NoError(t, os.Chown(dir, int(s.account.Uid), int(s.account.Gid)))
	}
	passwordFile := filepath.Join(dir, "password")
	require.NoError(t, os.WriteFile(passwordFile, []byte(s.Password), 0o644))
	s.run("initdb", "-D", "data", "-U", "caravan", "-A", "scram-sha-256", "--pwfile", passwordFile, "-E", "UTF8", "--locale", "C", "--no-sync")
	s.Start()
	return s
}

func findPrograms(t testing.TB) string {
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 { // The pattern is valid.
		return filepath.Dir(debian[len(debian)-1])
	}
	initdb, err := exec.LookPath("initdb")
	require.NoError(t, err, "this test needs PostgreSQL's server: install the package postgresql")
	return filepath.Dir(initdb)
}

// account returns whom to run as, since PostgreSQL refuses root. It is nil for any other user.
func account(t testing.TB) *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	require.NoError(t, err)
	var ids syscall.Credential
	_, err = fmt.Sscan(nobody.Uid+" "+nobody.Gid, &ids.Uid, &ids.Gid)
	require.NoError(t, err)
	return &ids
}

// claimPort returns a port that stays free while the server is down. It lies between the ports of local
// clusters and the kernel's ephemeral ones, and listening on the one before it keeps other tests away.
func claimPort(t testing.TB) string {
	const first, pairs = 32300, 200
	for _, i := range mathrand.Perm(pairs) {
		claim, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+2*i))
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		port := strconv.Itoa(first + 2*i + 1)
		if free, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			require.NoError(t, free.Close())
			return port
		}
	}
	require.FailNow(t, "no port is free for PostgreSQL")
	return ""
}

// URL is that of the database "postgres", with the password.
func (s *Server) URL() string { return s.urlOf("postgres") }

func (s *Server) urlOf(database string) string {
	return fmt.Sprintf("postgres://caravan:%s@127.0.0.1:%s/%s?sslmode=disable", s.Password, s.port, database)
}

// Config is a history block for a controller's config, with further lines in it.
func (s *Server) Config(lines ...string) string {
	return fmt.Sprintf("history {\n  url = %q\n%s\n}\n", s.URL(), strings.Join(lines, "\n"))
}

// NewDatabase makes an empty database, and returns its URL. The options are those of createdb.
func (s *Server) NewDatabase(options ...string) string {
	name := "test_" + strings.ToLower(rand.Text())
	s.run("createdb", append(options, name)...)
	return s.urlOf(name)
}

func (s *Server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.programs, program), args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"PGHOST=127.0.0.1", "PGPORT=" + s.port, "PGUSER=caravan", "PGPASSWORD=" + s.Password}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.account}
	return cmd
}

func (s *Server) run(program string, args ...string) {
	s.t.Helper()
	output, err := s.command(s.t.Context(), program, args...).CombinedOutput()
	require.NoError(s.t, err, "%s: %s", program, output)
}

// Start starts the server again after Stop, with the same data and URL, and waits until it answers.
func (s *Server) Start() {
	s.t.Helper()
	require.Nil(s.t, s.process, "PostgreSQL is running")
	log, err := os.Create(filepath.Join(s.dir, "log"))
	require.NoError(s.t, err)
	defer log.Close()
	cmd := s.command(context.Background(), "postgres", "-D", "data", "-h", "127.0.0.1", "-k", "", "-F")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Pdeathsig = log, log, syscall.SIGQUIT
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// Pdeathsig fires when the thread that forked ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		started <- cmd.Start()
		_ = cmd.Wait() // The log says why it ended.
	}()
	require.NoError(s.t, <-started)
	s.process, s.exited = cmd.Process, exited

	ctx, cancel := context.WithTimeout(s.t.Context(), 3*time.Minute)
	defer cancel()
	for s.command(ctx, "pg_isready").Run() != nil {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-ctx.Done():
		}
		text, _ := os.ReadFile(log.Name()) // The test fails anyway.
		require.FailNow(s.t, "PostgreSQL did not start", "%s", text)
	}
}

// Stop ends the server at once, as a crash would. What was committed stays.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Signal(syscall.SIGQUIT) // It fails only if the server has ended.
		<-s.exited
		s.process = nil
	}
}
