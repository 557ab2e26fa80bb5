package batch

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"os"

	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/gate"
)

// jobKey asks the controller once.
func (s *supervisor) jobKey(ctx context.Context) (_ []byte, err error) {
	if s.key == nil {
		if s.key, err = s.Controller.Key(ctx); err != nil {
			return nil, fmt.Errorf("get the key to the job's script: %w", err)
		}
	}
	return s.key, nil
}

// openPrivate keeps the key in a file, so that the later tasks of an array need no controller for it.
func (s *supervisor) openPrivate(ctx context.Context) (slurmjob.Private, error) {
	path := s.folder.Path("key")
	if key, err := os.ReadFile(path); err == nil {
		if private, err := slurmjob.Open(s.Env.Get, key); err == nil {
			return private, nil
		}
	}
	key, err := s.jobKey(ctx)
	if err != nil {
		return slurmjob.Private{}, err
	}
	if s.job.Array != nil {
		_ = os.WriteFile(path, key, 0o600) // The next task can ask again.
	}
	return slurmjob.Open(s.Env.Get, key)
}

// hideGangSecret gives the members and their processes a secret that also depends on the job's key. Whoever may read an
// allocation's files can read the gang's own, and could run a step with it that prints the submitter's environment.
func (s *supervisor) hideGangSecret(ctx context.Context) error {
	readable, err := os.ReadFile(s.Env.Get(gate.EnvSecretFile))
	if err != nil {
		return fmt.Errorf("read the gang's secret from %s: %w", gate.EnvSecretFile, err)
	}
	key, err := s.jobKey(ctx)
	if err != nil {
		return err
	}
	mixer := hmac.New(sha256.New, key)
	mixer.Write(readable)
	path := s.folder.Path("gang-secret")
	if err := os.WriteFile(path, fmt.Appendf(nil, "%x\n", mixer.Sum(nil)), 0o600); err != nil {
		return fmt.Errorf("save the gang's secret: %w", err)
	}
	s.Env = s.Env.With(gate.EnvSecretFile + "=" + path)
	return nil
}
