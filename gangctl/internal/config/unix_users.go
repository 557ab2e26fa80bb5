package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"caravan/internal/userproof"
)

// UnixUsers says whether tasks run as their owners' Unix users. docs/unix-users.md describes it.
type UnixUsers struct {
	// Enabled says that the config has the block.
	Enabled bool
	Key     userproof.Key
	// Users has a Unix user by the name of an owner. "" stands for the driver's default_user.
	Users map[string]string
	// SameName gives any other owner the account with the owner's name, if its ID is at least MinUID.
	SameName bool
	MinUID   uint32
	// AllowUnverified and AllowDispatch let jobs run whose owner is only claimed, or whose input is somebody else's.
	AllowUnverified, AllowDispatch bool
	// OtherDrivers are those under which a held job's tasks may run, as the jobspec has them.
	OtherDrivers []string
}

var (
	accountName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_.@-]{0,127}$`) })
	userID      = regexp.MustCompile(`^[0-9]{1,9}$`)
	accessor    = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// UserOf returns an owner's Unix user, or "" for the driver's default one. minUID is the lowest ID that the
// account may have, which only a node can check.
func (u *UnixUsers) UserOf(owner string, unverified bool) (user string, minUID uint32, err error) {
	user, listed := u.Users[owner]
	switch {
	case owner == "":
		return "", 0, errors.New("tasks run as their owner's Unix user, and this job's owner is unknown: submit it again with gangctl, with a token of your own")
	case unverified && !u.AllowUnverified:
		return "", 0, fmt.Errorf("tasks run as their owner's Unix user, and without ACLs anybody can claim to be %q: "+
			"ask the operator to turn Nomad's ACLs on, or to set allow_unverified in unix_users", owner)
	case listed:
		return user, 0, nil
	case accessor.MatchString(owner):
		return "", 0, fmt.Errorf("tasks run as their owner's Unix user, and this job's owner is known only as the token %s: "+
			"submit it with gangctl or through the proxy, with a token that has your name", owner)
	case !u.SameName || !accountName().MatchString(owner) || owner == "root" || owner == "nobody":
		return "", 0, fmt.Errorf("the job's owner %q has no Unix user: submit it with a token of your own, or ask the operator to add %q to users in unix_users", owner, owner)
	}
	return owner, u.MinUID, nil
}

func (c *Config) readUnixUsers(s *section) {
	c.UnixUsers = UnixUsers{Enabled: true, SameName: true, MinUID: 1000}
	u := &c.UnixUsers
	var keyFile string
	var err error
	if readable := get(s, "key_file", &keyFile); !s.has("key_file") {
		s.report("key_file", `unix_users needs key_file; make one with "openssl genpkey -algorithm ed25519 -out FILE"`)
	} else if readable {
		if u.Key, err = readKey(keyFile); err != nil {
			s.report("key_file", "key_file: %v", err)
		}
	}
	get(s, "users", &u.Users)
	for _, owner := range slices.Sorted(maps.Keys(u.Users)) {
		if user := u.Users[owner]; user != "" && !accountName().MatchString(user) && !userID.MatchString(user) {
			s.report("users", `users: %q, for the owner %q, is not the name or the number of a Unix user, or "" for the driver's default_user`, user, owner)
		}
	}
	get(s, "same_name", &u.SameName)
	if get(s, "min_uid", &u.MinUID) && u.MinUID == 0 {
		s.report("min_uid", "min_uid must be at least 1; to let an owner run as root, name the owner in users")
	}
	get(s, "allow_unverified", &u.AllowUnverified)
	get(s, "allow_dispatch", &u.AllowDispatch)
	get(s, "other_drivers", &u.OtherDrivers)
}

func readKey(path string) (userproof.Key, error) {
	text, err := ReadSecret(path)
	if err != nil {
		return userproof.Key{}, err
	}
	key, err := userproof.ParseKey([]byte(text))
	if err != nil {
		return key, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}
