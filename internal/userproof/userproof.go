// Package userproof is how the controller shows the driver that a task may run as a Unix user. The
// controllers share an Ed25519 key, and each node's driver has the public half.
package userproof

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Signal starts the signal that carries a proof. Anyone who may read the job sees it in the task's events.
const Signal = "caravan:user:"

// Claim is what a proof says.
type Claim struct {
	Alloc, Task, User string
	// Started is when Nomad saw the task start, by the clock of its node. The proof holds for no later start,
	// since the allocation may have been given another version of its job by then.
	Started time.Time
}

func (c Claim) message() []byte {
	return fmt.Appendf(nil, "caravan user proof 1 %q %q %q %d", c.Alloc, c.Task, c.User, c.Started.UnixNano())
}

// Key is the controllers' private key. It is comparable, and prints as its public half.
type Key struct{ seed [ed25519.SeedSize]byte }

// ParseKey reads a key as "openssl genpkey -algorithm ed25519" writes it.
func ParseKey(text []byte) (Key, error) {
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes) // Its error would speak of ASN.1.
		if private, ok := parsed.(ed25519.PrivateKey); ok {
			return Key{seed: [ed25519.SeedSize]byte(private.Seed())}, nil
		}
	}
	return Key{}, errors.New(`it is not an unencrypted Ed25519 private key in PEM; make one with "openssl genpkey -algorithm ed25519"`)
}

func (k Key) private() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(k.seed[:]) }

// Public returns the half that nodes get.
func (k Key) Public() PublicKey { return PublicKey(k.private().Public().(ed25519.PublicKey)) }

// Format keeps the key out of logs.
func (k Key) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "the private key of %s", k.Public()) }

// Sign returns a signature as text. It is the same at every call.
func (k Key) Sign(message []byte) string {
	return base64.RawURLEncoding.EncodeToString(ed25519.Sign(k.private(), message))
}

// Prove returns the signal that proves a claim.
func (k Key) Prove(claim Claim) string { return SignalFor(claim.Started) + k.Sign(claim.message()) }

// SignalFor returns how the signal for one start of a task begins.
func SignalFor(started time.Time) string {
	return Signal + strconv.FormatInt(started.UnixNano(), 10) + ":"
}

// PublicKey is the public half of a Key.
type PublicKey [ed25519.PublicKeySize]byte

// ParsePublicKey reads what "openssl pkey -pubout" prints, or only its middle line.
func ParsePublicKey(text string) (PublicKey, error) {
	der, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(text)) // What isn't base64 fails below.
	if block, _ := pem.Decode([]byte(text)); block != nil {
		der = block.Bytes
	}
	parsed, _ := x509.ParsePKIXPublicKey(der)
	if public, ok := parsed.(ed25519.PublicKey); ok {
		return PublicKey(public), nil
	}
	// The text may be the private key, so the error doesn't repeat it.
	return PublicKey{}, errors.New(`it is not an Ed25519 public key; use the middle line of "openssl pkey -pubout -in KEY_FILE"`)
}

// String is the one line that ParsePublicKey reads.
func (p PublicKey) String() string {
	der, _ := x509.MarshalPKIXPublicKey(ed25519.PublicKey(p[:])) // Only an unknown kind of key fails.
	return base64.StdEncoding.EncodeToString(der)
}

// Signed reports whether a signature is the result of Sign for a message.
func (p PublicKey) Signed(message []byte, signature string) bool {
	decoded, err := base64.RawURLEncoding.DecodeString(signature)
	return err == nil && ed25519.Verify(p[:], message, decoded)
}

// Check returns an error unless a signal proves a claim by one of some keys. The claim's Started is when the
// driver was given the task, which is before Nomad saw it start.
func Check(keys []PublicKey, signal string, claim Claim) error {
	stamp, signature, _ := strings.Cut(strings.TrimPrefix(signal, Signal), ":")
	nanoseconds, err := strconv.ParseInt(stamp, 10, 64)
	signed := claim
	signed.Started = time.Unix(0, nanoseconds)
	switch {
	case err != nil || !slices.ContainsFunc(keys, func(key PublicKey) bool { return key.Signed(signed.message(), signature) }):
		return errors.New("refused a proof that is for another task or user, or by a key that is not in user_proof_keys")
	case signed.Started.Before(claim.Started):
		return errors.New("refused a proof that is for an earlier start of the task")
	}
	return nil
}
