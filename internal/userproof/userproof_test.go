package userproof_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/userproof"
	"caravan/internal/userproof/userprooftest"
)

// OpenSSL made this pair, for this test alone.
const (
	secretLine = "MC4CAQAwBQYDK2VwBCIEIDnZXQhbT9JwJuBsXEwwL9zyR4h2nDGcEtSGQ2XrUScV"
	publicLine = "MCowBQYDK2VwAyEAvwoKAdGimniHexyKxOgA75WirHDS3yiUVmXA8jP24KA="
)

func asPEM(kind, line string) string {
	return fmt.Sprintf("-----BEGIN %[1]s KEY-----\n%[2]s\n-----END %[1]s KEY-----\n", kind, line)
}

func TestKeysAreReadAsOpenSSLWritesThem(t *testing.T) {
	key, err := userproof.ParseKey([]byte(asPEM("PRIVATE", secretLine)))
	require.NoError(t, err)
	assert.Equal(t, publicLine, key.Public().String())
	for _, text := range []string{publicLine, " " + publicLine + "\n", asPEM("PUBLIC", publicLine)} {
		public, err := userproof.ParsePublicKey(text)
		require.NoError(t, err)
		assert.Equal(t, key.Public(), public)
	}
	for _, verb := range []string{"%v", "%+v", "%#v", "%x"} {
		assert.Equal(t, "the private key of "+publicLine, fmt.Sprintf(verb, key))
	}
}

func TestTheWrongHalfIsRefusedAndNotRepeated(t *testing.T) {
	for _, text := range []string{"", "no key", secretLine, asPEM("PRIVATE", secretLine)} {
		_, err := userproof.ParsePublicKey(text)
		require.ErrorContains(t, err, "not an Ed25519 public key")
		assert.NotContains(t, err.Error(), secretLine)
	}
	for _, text := range []string{"", secretLine, asPEM("PUBLIC", publicLine)} {
		_, err := userproof.ParseKey([]byte(text))
		assert.ErrorContains(t, err, "openssl genpkey")
	}
}

func TestAProofHoldsOnlyForItsClaim(t *testing.T) {
	key, _ := userprooftest.NewKey(t)
	other, _ := userprooftest.NewKey(t)
	keys, at := []userproof.PublicKey{other.Public(), key.Public()}, time.Unix(100, 5)
	claim := userproof.Claim{Alloc: "a", Task: "t", User: "alice", Started: at}
	proof := key.Prove(claim)
	require.NoError(t, userproof.Check(keys, proof, claim))
	require.NoError(t, userproof.Check(keys, proof, userproof.Claim{Alloc: "a", Task: "t", User: "alice", Started: at.Add(-time.Second)}))

	later := userproof.Claim{Alloc: "a", Task: "t", User: "alice", Started: at.Add(1)}
	for _, wrong := range []userproof.Claim{
		{Alloc: "b", Task: "t", User: "alice", Started: at}, {Alloc: "a", Task: "u", User: "alice", Started: at},
		{Alloc: "a", Task: "t", User: "bob", Started: at}, {Alloc: "at", User: "alice", Started: at}, later,
	} {
		assert.Error(t, userproof.Check(keys, proof, wrong), wrong)
	}
	assert.Error(t, userproof.Check(keys[:1], proof, claim))
	assert.Error(t, userproof.Check(keys, strings.Replace(proof, userproof.SignalFor(at), userproof.SignalFor(later.Started), 1), later))
	for _, damaged := range []string{userproof.Signal, userproof.SignalFor(at), proof[:len(proof)-4], proof + "!"} {
		assert.Error(t, userproof.Check(keys, damaged, claim), damaged)
	}
}
