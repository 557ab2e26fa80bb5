// Package protocol is the protocol by which members of a gang start steps on each other.
//
// It runs over TLS 1.3. Both ends derive one key pair from the gang's secret, and each accepts
// only a peer that proves it has the same. The secret itself is never sent. The protocol's
// version is agreed in the handshake, as its application protocol.
package protocol

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
)

const (
	version = "caravan-steps/1"
	// minSecretBytes keeps an empty or cut file from becoming a key that anyone can derive.
	minSecretBytes = 16
)

// ErrNotAMember says that the other end does not know the gang's secret.
var ErrNotAMember = errors.New("the other end is no member of this gang")

// TLS returns the configuration for both ends.
func TLS(secret []byte) (*tls.Config, error) {
	if len(secret) < minSecretBytes {
		return nil, fmt.Errorf("the gang's secret has %d bytes, and needs at least %d", len(secret), minSecretBytes)
	}
	seed, err := hkdf.Key(sha256.New, secret, nil, "caravan step key", ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive the gang's key: %w", err)
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return nil, fmt.Errorf("make the gang's certificate: %w", err)
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		NextProtos:             []string{version},
		SessionTicketsDisabled: true,
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true, // There is no chain and no name: VerifyConnection pins the key.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrNotAMember
			}
			if state.NegotiatedProtocol != version {
				return fmt.Errorf("the other end does not speak %s; give all members the same gangctl", version)
			}
			return nil
		},
	}, nil
}
