package peers

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/member/peers/peerstest"
	"caravan/gangctl/internal/member/protocol"
	"caravan/gangctl/internal/member/step"
)

func newGang(t testing.TB) *Gang {
	g, err := Load(peerstest.Gang(t, 1)[0])
	require.NoError(t, err)
	return g
}

func serving(t *testing.T) *Gang {
	g := newGang(t)
	server, err := g.Serve(t.Context(), false)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Wait()) })
	return g
}

// tryStep asks g's server to run a step over conn, and reports whether it did.
func tryStep(t *testing.T, g *Gang, conn net.Conn) bool {
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	proof := filepath.Join(t.TempDir(), "proof")
	out := protocol.NewWriter(conn)
	_ = out.Encode(protocol.KindOpen, g.NewRequest(step.Need{}, "/")) // A refusal may come at any point.
	_ = out.Encode(protocol.KindRun, protocol.Run{Command: []byte("touch " + proof)})
	for frame, err := protocol.Read(conn); err == nil && frame.Kind != protocol.KindResult; {
		frame, err = protocol.Read(conn)
	}
	_, err := os.Stat(proof)
	return err == nil
}

func TestOnlyMembersStartSteps(t *testing.T) {
	g := serving(t)
	connect := func() net.Conn {
		conn, err := net.Dial("tcp", address(g.Self))
		require.NoError(t, err)
		return conn
	}
	changed := func(change func(*tls.Config)) net.Conn {
		config := g.tls.Clone()
		config.VerifyConnection = nil
		change(config)
		return tls.Client(connect(), config)
	}
	other := newGang(t).tls.Certificates[0]
	assert.False(t, tryStep(t, g, connect()), "without TLS")
	assert.False(t, tryStep(t, g, changed(func(c *tls.Config) { c.Certificates = nil })), "without a key")
	assert.False(t, tryStep(t, g, changed(func(c *tls.Config) { c.Certificates = []tls.Certificate{other} })), "as another gang")
	assert.False(t, tryStep(t, g, changed(func(c *tls.Config) {
		c.Certificates = []tls.Certificate{{Certificate: c.Certificates[0].Certificate, PrivateKey: other.PrivateKey}}
	})), "with the gang's certificate but not its key")
	assert.False(t, tryStep(t, g, changed(func(c *tls.Config) { c.NextProtos = []string{"caravan-steps/2"} })), "in another version")
	assert.True(t, tryStep(t, g, changed(func(*tls.Config) {})), "as a member")
}

func TestAClientRefusesAnotherGangsServer(t *testing.T) {
	_, err := newGang(t).dial(t.Context(), serving(t).Self)
	require.ErrorIs(t, err, protocol.ErrNotAMember)
}

func TestAMemberThatAnswersIsReleasedHoweverShortTheTimeout(t *testing.T) {
	members := peerstest.Gang(t, 2)
	leader, err := Load(members[0])
	require.NoError(t, err)
	follower, err := Load(members[1])
	require.NoError(t, err)
	server, err := follower.Serve(t.Context(), true)
	require.NoError(t, err)
	require.NoError(t, leader.Release(t.Context(), false, 0, nil))
	require.NoError(t, server.Wait())
}

func TestAnEmptySecretIsRefused(t *testing.T) {
	env := peerstest.Gang(t, 1)[0]
	require.NoError(t, os.WriteFile(env.Get("GANG_SECRET_FILE"), []byte("\n"), 0o600))
	_, err := Load(env)
	require.ErrorContains(t, err, "secret has 0 bytes")
}

func TestAFramePastTheLimitIsRefusedUnread(t *testing.T) {
	_, err := protocol.Read(strings.NewReader("\x02\x00\x40\x00\x01"))
	require.ErrorContains(t, err, "4194305 bytes, and the limit is 4194304")
}

func TestVersionOneOfTheProtocol(t *testing.T) {
	g := serving(t)
	conn, err := g.dial(t.Context(), g.Self)
	require.NoError(t, err)
	defer conn.Close()
	require.Equal(t, "caravan-steps/1", conn.ConnectionState().NegotiatedProtocol)
	_, err = io.WriteString(conn, "\x01\x00\x00\x00\x0e"+`{"dir":"Lw=="}`+"\x02\x00\x00\x00\x12"+`{"command":"cHdk"}`)
	require.NoError(t, err)
	for _, want := range []string{"\x12" + `{"cpus":2,"gpus":null}`, "\x14/\n", "\x16" + `{"exit":0,"signal":0,"start":`} {
		frame, err := protocol.Read(conn)
		require.NoError(t, err)
		require.True(t, strings.HasPrefix(string(rune(frame.Kind))+string(frame.Payload), want), "%s", frame.Payload)
	}
}

// FuzzSession gives a session any bytes. Its context has ended, so that no step starts.
func FuzzSession(f *testing.F) {
	g := newGang(f)
	g.env = nil // Without folders of its own, a member makes none.
	var seed bytes.Buffer
	out := protocol.NewWriter(&seed)
	require.NoError(f, out.Encode(protocol.KindOpen, protocol.Open{Need: step.Need{Milli: 250}, Dir: []byte("/"), Env: [][]byte{[]byte("A=b")}}))
	require.NoError(f, out.Encode(protocol.KindAwait, nil))
	require.NoError(f, out.Encode(protocol.KindRelease, protocol.Release{Final: true}))
	require.NoError(f, out.Encode(protocol.KindRun, protocol.Run{Command: []byte("true")}))
	f.Add(seed.Bytes())
	f.Add([]byte("\x05\x00\x00\x00\x02{}"))
	f.Add([]byte("\x06\x00\x00\x00\x02[]"))
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	f.Fuzz(func(t *testing.T, data []byte) {
		allocator := step.NewAllocator(step.Capacity{CPUs: 1, GPUs: []step.Share{{Milli: 500}}})
		var answers bytes.Buffer
		c := session{server: &Server{gang: g, allocator: allocator, stopped: make(chan struct{})}, out: protocol.NewWriter(&answers)}
		for requests := bytes.NewReader(data); ; {
			frame, err := protocol.Read(requests)
			if err != nil || c.answer(ctx, frame) != nil {
				break
			}
		}
		for answers.Len() > 0 {
			frame, err := protocol.Read(&answers)
			require.NoError(t, err)
			require.Contains(t, []protocol.Kind{protocol.KindOK, protocol.KindCapacity}, frame.Kind)
		}
	})
}
