package record

import (
	"context"
	"fmt"
	"strings"
)

// DamagedCopies returns the paths of the copies that were kept of variables that couldn't be decoded.
func (s *Store) DamagedCopies(ctx context.Context) ([]string, error) {
	return s.client.VariablePaths(ctx, s.namespace, damagedPrefix)
}

// keepDamaged copies a variable that can't be decoded, and those below it, to a path that is named after its
// index. It returns that path.
func (s *Store) keepDamaged(ctx context.Context, path string, index uint64) (keptAt string, err error) {
	keptAt = fmt.Sprintf("%s%s-%d", damagedPrefix, strings.TrimPrefix(path, "caravan/"), index)
	below, err := s.client.VariablePaths(ctx, s.namespace, path+"/")
	if err != nil {
		return "", err
	}
	for _, from := range append(below, path) {
		if err := s.client.CopyVariable(ctx, s.namespace, from, keptAt+strings.TrimPrefix(from, path)); err != nil {
			return "", err
		}
	}
	return keptAt, nil
}
