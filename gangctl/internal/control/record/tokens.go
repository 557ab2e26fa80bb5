package record

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"caravan/gangctl/internal/nomad"
)

// The tokens are stored in 16 pages, one variable each.
const (
	tokensPrefix  = "caravan/tokens/"
	tokensVersion = 1
	// tokensPerName limits those of one name in a page, so that a user who logs in often pushes out nobody else.
	tokensPerName = 16
	// seenAgainAfter is the least time between two writes for a token that hasn't changed.
	seenAgainAfter = 24 * time.Hour
)

// Token is what is known of a Nomad token. It never has the secret.
type Token struct {
	Name string `json:"name,omitempty"`
	// Controller says that a controller has used it. It has a Name only if a user has too.
	Controller bool      `json:"controller,omitempty"`
	Seen       time.Time `json:"seen"`
}

// Tokens is by accessor. It never changes.
type Tokens map[string]Token

type tokenPage struct {
	Version int    `json:"version"`
	Tokens  Tokens `json:"tokens"`
}

func tokenPath(accessor string) string {
	return fmt.Sprintf("%s%x", tokensPrefix, sha256.Sum256([]byte(accessor))[0]%16)
}

// TokenStore is the stored tokens. It is safe for concurrent use.
type TokenStore struct {
	store *Store
	// writing is held while a page is read and written back.
	writing *semaphore.Weighted
	current atomic.Pointer[Tokens]
}

// LoadTokens loads the tokens, without the pages that it can't decode.
func (s *Store) LoadTokens(ctx context.Context) (*TokenStore, []*Unreadable, error) {
	paths, err := s.client.VariablePaths(ctx, s.namespace, tokensPrefix)
	if err != nil {
		return nil, nil, err
	}
	var mutex sync.Mutex
	var unreadable []*Unreadable
	all := Tokens{}
	err = nomad.ForEach(ctx, paths, func(ctx context.Context, path string) error {
		var page tokenPage
		_, err := s.read(ctx, path, tokensVersion, &page)
		mutex.Lock()
		defer mutex.Unlock()
		if damaged, found := errors.AsType[*Unreadable](err); found {
			unreadable = append(unreadable, damaged)
			return nil
		}
		maps.Copy(all, page.Tokens)
		return err
	})
	tokens := &TokenStore{store: s, writing: semaphore.NewWeighted(1)}
	tokens.current.Store(&all)
	return tokens, unreadable, err
}

// Tokens returns them as they are now.
func (t *TokenStore) Tokens() Tokens { return *t.current.Load() }

// AddUser stores the name of a user's token.
func (t *TokenStore) AddUser(ctx context.Context, accessor, name string, now time.Time) error {
	// A token without a name belongs to its accessor anyway.
	if name == "" && t.Tokens()[accessor].Name == "" {
		return nil
	}
	return t.change(ctx, accessor, now, func(token *Token) { token.Name = name })
}

// AddController stores that a token is a controller's.
func (t *TokenStore) AddController(ctx context.Context, accessor string, now time.Time) error {
	return t.change(ctx, accessor, now, func(token *Token) { token.Controller = true })
}

// change keeps a copy of a damaged page, and then replaces it. It doesn't overwrite a page in a newer format: the
// token is then kept in memory only.
func (t *TokenStore) change(ctx context.Context, accessor string, now time.Time, edit func(*Token)) error {
	if t.has(accessor, now, edit) {
		return nil
	}
	if err := t.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.writing.Release(1)
	// A user's first submissions often come together.
	if t.has(accessor, now, edit) {
		return nil
	}
	path, page := tokenPath(accessor), tokenPage{}
	index, err := t.store.read(ctx, path, tokensVersion, &page)
	newer := errors.Is(err, ErrNewer)
	if errors.As(err, new(*Unreadable)) {
		page.Tokens, err = t.Tokens().where(func(other string) bool { return tokenPath(other) == path }), nil
		if !newer {
			_, err = t.store.keepDamaged(ctx, path, index)
		}
	}
	if err != nil {
		return err
	}
	token := page.Tokens[accessor]
	edit(&token)
	token.Seen = now.UTC().Truncate(time.Second)
	page = page.with(accessor, token)
	if !newer {
		if err := t.store.write(ctx, path, page, &index); err != nil {
			return err
		}
	}
	all := t.Tokens().where(func(other string) bool { return tokenPath(other) != path })
	maps.Copy(all, page.Tokens)
	t.current.Store(&all)
	return nil
}

// has reports whether a token was lately stored as an edit would leave it.
func (t *TokenStore) has(accessor string, now time.Time, edit func(*Token)) bool {
	known := t.Tokens()[accessor]
	edited := known
	edit(&edited)
	return edited == known && now.Sub(known.Seen) < seenAgainAfter
}

func (t Tokens) where(keep func(accessor string) bool) Tokens {
	kept := Tokens{}
	for accessor, token := range t {
		if keep(accessor) {
			kept[accessor] = token
		}
	}
	return kept
}

// with returns the page with a token added. Those that were seen longest ago make room, and the controllers' last.
func (p tokenPage) with(accessor string, added Token) tokenPage {
	others := slices.SortedFunc(maps.Keys(p.Tokens), func(a, b string) int {
		x, y := p.Tokens[a], p.Tokens[b]
		if x.Controller != y.Controller {
			if x.Controller {
				return -1
			}
			return 1
		}
		return cmp.Or(y.Seen.Compare(x.Seen), cmp.Compare(a, b))
	})
	page := tokenPage{Version: tokensVersion, Tokens: Tokens{accessor: added}}
	ofName, size := map[string]int{added.Name: 1}, tokenBytes(accessor, added)
	for _, other := range others {
		token := p.Tokens[other]
		if more := tokenBytes(other, token); other != accessor && ofName[token.Name] < tokensPerName && size+more <= pageBytes {
			page.Tokens[other] = token
			ofName[token.Name]++
			size += more
		}
	}
	return page
}

func tokenBytes(accessor string, token Token) int {
	text, _ := json.Marshal(Tokens{accessor: token}) // Strings and times of this era always encode.
	return len(text)
}
