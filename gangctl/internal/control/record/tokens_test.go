package record

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
)

const someAccessor = "0a1b2c3d-0000-4000-8000-0123456789ab"

func TestATokensOwnerIsItsNameIfThatTellsAPerson(t *testing.T) {
	for name, owner := range map[string]string{
		"alice": "alice", "Zoë O'Neil": "Zoë O'Neil", "": "token", "ci-7": "token", "anonymous": "token", "alice ": "token", "a\x1b[2J": "token",
		someAccessor: "token", strings.ToUpper(someAccessor): "token",
	} {
		d := Directory{ACLs: true, Tokens: Tokens{"token": {Name: name}}, Naming: config.Owners{SharedNames: []string{"ci-*"}}}
		require.Equal(t, Owner{User: owner}, d.OwnerOf("token"), name)
		d.Naming.ByAccessor = true
		require.Equal(t, Owner{User: "token"}, d.OwnerOf("token"), name)
	}
}

func TestALoginNameIsNeverTakenForAnAccessor(t *testing.T) {
	d, claimed := Directory{ACLs: true, Tokens: Tokens{someAccessor: {Name: "alice"}}}, Owner{User: someAccessor, Unverified: true}
	require.Equal(t, claimed, d.Current(claimed))
	require.Equal(t, Owner{User: "alice"}, d.Current(Owner{User: someAccessor}))
}

func loadTokens(t *testing.T, store *Store) (*TokenStore, []*Unreadable) {
	tokens, unreadable, err := store.LoadTokens(t.Context())
	require.NoError(t, err)
	return tokens, unreadable
}

func TestTheNextControllerKnowsTheTokens(t *testing.T) {
	_, store := newVariableServer(t)
	tokens, _ := loadTokens(t, store)
	now := time.Unix(1000, 0).UTC()
	require.NoError(t, tokens.AddController(t.Context(), "shared", now))
	for accessor, name := range map[string]string{"shared": "operator", "renamed": "old", "nameless": ""} {
		require.NoError(t, tokens.AddUser(t.Context(), accessor, name, now))
	}
	require.NoError(t, tokens.AddUser(t.Context(), "renamed", "new", now))
	require.NoError(t, tokens.AddUser(t.Context(), "renamed", "new", now.Add(time.Hour)), "this needs no write")
	next, _ := loadTokens(t, store)
	require.Equal(t, Tokens{"shared": {Name: "operator", Controller: true, Seen: now}, "renamed": {Name: "new", Seen: now}}, next.Tokens())
}

func TestATokenIsKnownThoughItsPageCannotBeRead(t *testing.T) {
	for version, replaced := range map[int]bool{0: true, tokensVersion + 1: false} {
		_, store := newVariableServer(t)
		require.NoError(t, store.write(t.Context(), tokenPath("token"), tokenPage{Version: version}, new(uint64)))
		tokens, unreadable := loadTokens(t, store)
		require.Len(t, unreadable, 1)
		require.NoError(t, tokens.AddUser(t.Context(), "token", "alice", time.Now()))
		require.Equal(t, "alice", tokens.Tokens()["token"].Name)
		_, unreadable = loadTokens(t, store)
		require.Equal(t, replaced, len(unreadable) == 0)
	}
}

func TestAFullPageDropsTheOldestUsersAndNoController(t *testing.T) {
	page := tokenPage{}.with("controller", Token{Controller: true}).with("rare", Token{Name: "bob"})
	add := func(name func(int) string) {
		for i := range 300 {
			page = page.with(fmt.Sprint(name(i), i), Token{Name: name(i), Seen: time.Unix(int64(i), 0)})
		}
	}
	add(func(int) string { return "alice" })
	require.Len(t, page.Tokens, 2+tokensPerName, "one user's logins push out nobody else")
	add(func(i int) string { return fmt.Sprintf("%0200d", i) })
	require.Less(t, len(encode(t, page)), 64<<10)
	require.Contains(t, page.Tokens, "controller")
	require.NotContains(t, page.Tokens, fmt.Sprintf("%0200d0", 0))
}
