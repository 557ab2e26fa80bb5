package driver

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"caravan/internal/gate"
)

var errNotGate = errors.New("only the gate task takes a roster")

// offerKey answers gate.KeySignal. An error is the only answer to a signal that Nomad passes on.
func (t *task) offerKey() error {
	if !t.Config.Gate {
		return errNotGate
	}
	key, err := t.gateKey()
	if err != nil {
		return fmt.Errorf("make the gate's key: %w", err)
	}
	return errors.New(key.Offer())
}

// takeRoster puts a sealed roster where a template would have. A gate with a template has no
// SecretDigest, and so takes none.
func (t *task) takeRoster(sealed string) error {
	if !t.Config.Gate {
		return errNotGate
	}
	if gate.IsOpen(t.SharedDir()) {
		return nil
	}
	key, err := t.gateKey()
	if err != nil {
		return fmt.Errorf("make the gate's key: %w", err)
	}
	roster, err := key.Unseal(sealed)
	if err != nil {
		return err
	}
	decoded, err := gate.Decode(string(roster))
	if err != nil {
		return err
	}
	if gate.Digest(decoded.Secret) != t.admission.SecretDigest {
		return errors.New("refused a roster that lacks the secret of this attempt")
	}
	if err := createWhole(t.Dir(), gate.RosterFile, roster); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("store the roster: %w", err)
	}
	return nil
}

// createWhole makes a new private file within dir, which no reader sees half written.
func createWhole(dir, name string, data []byte) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	temporary := name + "." + rand.Text()
	defer func() { _ = root.Remove(temporary) }()
	if err := root.WriteFile(temporary, data, 0o600); err != nil {
		return err
	}
	return root.Link(temporary, name)
}
