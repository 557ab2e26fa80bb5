package config

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/userproof/userprooftest"
)

func unixUsersWith(t *testing.T, settings string) *UnixUsers {
	key, path := userprooftest.NewKey(t)
	c, err := Parse("c.hcl", fmt.Appendf(nil, "unix_users {\nkey_file = %q\n%s\n}", path, settings))
	require.NoError(t, err)
	require.Equal(t, key, c.UnixUsers.Key)
	return &c.UnixUsers
}

func TestTheUnixUserOfAnOwner(t *testing.T) {
	assert.False(t, Default().UnixUsers.Enabled)
	u := unixUsersWith(t, `users = { "Ann Lee" = "alee", ci = "", backup = "34" }`)
	for owner, want := range map[string]string{"alice": "alice 1000", "a.b@lab": "a.b@lab 1000", "Ann Lee": "alee 0", "ci": " 0", "backup": "34 0"} {
		user, minUID, err := u.UserOf(owner, false)
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprint(user, " ", minUID))
	}
	const none = "has no Unix user"
	for owner, want := range map[string]string{
		"": "owner is unknown", "root": none, "nobody": none, "0": none, "1000": none, "Bootstrap Token": none, "-x": none, "a\n": none, "${meta.user}": none,
		"fb6a3c1e-0d52-4a8e-9c1f-3b7d2e8a5f60": "known only as the token",
	} {
		_, _, err := u.UserOf(owner, false)
		assert.ErrorContains(t, err, want, owner)
	}
	_, _, err := u.UserOf("Ann Lee", true)
	require.ErrorContains(t, err, "allow_unverified")

	user, minUID, err := unixUsersWith(t, "allow_unverified = true\nmin_uid = 500").UserOf("alice", true)
	require.NoError(t, err)
	assert.Equal(t, "alice 500", fmt.Sprint(user, " ", minUID))
	_, _, err = unixUsersWith(t, "same_name = false").UserOf("alice", false)
	assert.ErrorContains(t, err, none)
}

func TestBadUnixUsers(t *testing.T) {
	for settings, want := range map[string]string{
		"":                                 "c.hcl:1: unix_users needs key_file",
		`key_file = "testdata/missing"`:    "c.hcl:2: key_file: open testdata/missing",
		`key_file = "testdata/full.hcl"`:   "not an unencrypted Ed25519 private key",
		`users = { ann = "Ann Lee" }`:      `c.hcl:2: users: "Ann Lee", for the owner "ann", is not`,
		`users = { ann = "${"$"}{meta}" }`: "c.hcl:2: users",
		"min_uid = 0":                      "min_uid must be at least 1",
		"min_uid = -1":                     "c.hcl:2: min_uid",
	} {
		_, err := Parse("c.hcl", []byte("unix_users {\n"+settings+"\n}"))
		assert.ErrorContains(t, err, want)
	}
}
