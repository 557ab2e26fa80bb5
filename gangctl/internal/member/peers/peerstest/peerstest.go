// Package peerstest makes gangs on loopback, for tests that need no Nomad.
package peerstest

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

// Gang passes members through the real gate, and returns each one's environment. Each has two cores.
func Gang(t testing.TB, size int) []step.Env { return Grown(t, size, 0) }

// Grown is like Gang, for a gang that started with first members and then grew by more members, one at
// a time.
func Grown(t testing.TB, first, more int) []step.Env {
	size := first + more
	roster := gate.Roster{Attempt: 1, Secret: rand.Text(), Groups: []gate.Group{{Name: "worker", Ranked: true, Tasks: []gate.Task{{Name: "main"}}}}}
	for rank := range size {
		port := reservePort(t)
		roster.Members = append(roster.Members, gate.Member{Alloc: fmt.Sprint(rank), Address: "127.0.0.1", Ports: []int{port, port}})
	}
	envs, all := make([]step.Env, size), roster.Members
	for rank := range envs {
		group := "worker"
		if rank >= first {
			group = fmt.Sprint("worker--", rank-first+1)
		}
		roster.Members = all[:max(first, rank+1)]
		encoded, err := roster.Encode()
		require.NoError(t, err)
		id := fmt.Sprint("alloc-", rank)
		root := filepath.Join(t.TempDir(), id)
		shared, local := filepath.Join(root, "alloc"), filepath.Join(root, "main", "local")
		require.NoError(t, os.MkdirAll(shared, 0o755))
		require.NoError(t, os.MkdirAll(local, 0o755))
		_, err = gate.Pass([]byte(encoded), gate.Alloc{ID: fmt.Sprint(rank), SharedDir: shared})
		require.NoError(t, err)
		vars := map[string]string{
			"PATH": os.Getenv("PATH"), step.EnvCPUs: "2", "NOMAD_GROUP_NAME": group,
			"NOMAD_JOB_ID": "job", "NOMAD_ALLOC_ID": id, "NOMAD_TASK_NAME": "main", "NOMAD_ALLOC_DIR": shared, "NOMAD_TASK_DIR": local,
			gate.EnvPeersFile: filepath.Join(shared, gate.PeersFile), gate.EnvSecretFile: filepath.Join(shared, gate.SecretFile),
		}
		maps.Copy(vars, roster.Env(rank, roster.Groups[0].Tasks[0]))
		for key, value := range vars {
			envs[rank] = append(envs[rank], key+"="+value)
		}
	}
	return envs
}

// reservePort binds a port until the test ends, and doesn't listen. Linux then gives it to nobody
// who asks for a free one, but lets a member listen on it.
func reservePort(t testing.TB) int {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	require.NoError(t, err)
	syscall.CloseOnExec(socket)
	t.Cleanup(func() { require.NoError(t, syscall.Close(socket)) })
	require.NoError(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	require.NoError(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	require.NoError(t, err)
	return bound.(*syscall.SockaddrInet4).Port
}
