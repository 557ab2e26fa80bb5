package gate

import (
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
)

// A gate whose job or group has a name that no variable's path can hold gets its roster by two
// signals to its task. Whoever may read the job can read its signals, so the roster is sealed.
const (
	// KeySignal asks for the gate's public key. The answer is the signal's error, which has Key.Offer.
	KeySignal = "caravan:key"
	// RosterSignal goes before what Seal returns.
	RosterSignal = "caravan:roster:"
)

// MaxSealedMembers is the size of the largest gang with such gates. Nomad stores each member's
// roster in its task events.
const MaxSealedMembers = 512

const sealVersion = "caravan-key-v1:"

var offeredKey = regexp.MustCompile(sealVersion + `([A-Za-z0-9_-]+)`)

func sealKEM() hpke.KEM { return hpke.DHKEM(ecdh.X25519()) }

// Digest stands for an attempt's secret where anybody may read it.
func Digest(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// Key is one gate's private key.
type Key struct{ private hpke.PrivateKey }

// NewKey returns a random key.
func NewKey() (*Key, error) {
	private, err := sealKEM().GenerateKey()
	return &Key{private}, err
}

// Offer is the public key, as Seal takes it.
func (k *Key) Offer() string {
	return sealVersion + base64.RawURLEncoding.EncodeToString(k.private.PublicKey().Bytes())
}

// Seal encrypts an encoded roster for the gate whose Offer stands somewhere in a message.
func Seal(roster, message string) (string, error) {
	match := offeredKey.FindStringSubmatch(message)
	if match == nil {
		return "", fmt.Errorf("the gate offered no key: %.300s", message)
	}
	raw, errText := base64.RawURLEncoding.DecodeString(match[1])
	public, errKey := sealKEM().NewPublicKey(raw)
	if err := errors.Join(errText, errKey); err != nil {
		return "", fmt.Errorf("read the gate's key: %w", err)
	}
	sealed, err := hpke.Seal(public, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(sealVersion), []byte(roster))
	return base64.RawURLEncoding.EncodeToString(sealed), err
}

// Unseal is the inverse of Seal.
func (k *Key) Unseal(sealed string) ([]byte, error) {
	raw, err := base64.RawURLEncoding.DecodeString(sealed)
	if err == nil {
		raw, err = hpke.Open(k.private, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(sealVersion), raw)
	}
	if err != nil {
		return nil, fmt.Errorf("unseal the roster: %w", err)
	}
	return raw, nil
}
