package state

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

// A token is forgotten only when it is both old and not among the latest, as Nomad may keep
// the job version that holds it for a long time.
const (
	tokenAge   = 30 * 24 * time.Hour
	tokensKept = 10_000
)

// ClaimToken gives a token to an allocation unless another has used it on this node, and
// returns the allocation that has it.
func (s Store) ClaimToken(token, allocID string) (string, error) {
	if err := os.MkdirAll(s.path("tokens"), 0o700); err != nil {
		return "", err
	}
	return claim(s.path("tokens"), fileName(token), allocID)
}

// Prune removes the state of allocations that Nomad has collected, old kept disks, and old tokens.
func (s Store) Prune(now time.Time) error {
	var errs []error
	kept, _ := os.ReadDir(s.path("kept"))
	for _, entry := range kept {
		if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) >= KeptFor {
			errs = append(errs, os.RemoveAll(s.path("kept", entry.Name())))
		}
	}
	for _, alloc := range s.Allocs() {
		if _, err := os.Lstat(alloc.DataDir()); errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, os.RemoveAll(alloc.dir()))
		}
	}
	return errors.Join(append(errs, s.pruneTokens(now.Add(-tokenAge), tokensKept))...)
}

func (s Store) pruneTokens(before time.Time, keep int) error {
	entries, _ := os.ReadDir(s.path("tokens"))
	if len(entries) <= keep {
		return nil
	}
	var tokens []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			tokens = append(tokens, info)
		}
	}
	slices.SortFunc(tokens, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var errs []error
	for _, token := range tokens[min(keep, len(tokens)):] {
		if token.ModTime().Before(before) {
			errs = append(errs, os.Remove(s.path("tokens", token.Name())))
		}
	}
	return errors.Join(errs...)
}
