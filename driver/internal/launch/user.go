package launch

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strconv"

	"caravan/driver/internal/supervisor"
)

// overflowUID is the ID of "nobody", a system account above all people's.
const overflowUID = 65534

// account is who a task runs as. The zero account is the agent's own.
type account struct {
	name, home string
	ids        *supervisor.User
}

// UserName is the name or the number of the task's user, or "" for the agent's own.
func (t Task) UserName() string {
	if t.Plugin.Isolated() || t.Plugin.WantsProof() {
		return cmp.Or(t.Nomad.GetUser(), t.Plugin.DefaultUser)
	}
	return t.Nomad.GetUser()
}

func (t Task) account() (account, error) {
	name := t.UserName()
	if name == "" {
		return account{}, nil
	}
	who, err := lookup(name)
	agent := uint32(os.Geteuid())
	switch {
	case err != nil && t.AsOwner:
		return account{}, fmt.Errorf("the job's owner has no Unix user on this node (%w): "+
			"ask the operator for the account %q, or to name another in users of unix_users", err, name)
	case err != nil:
		return account{}, fmt.Errorf("find the task's user %q: %w", name, err)
	case t.MinUID > 0 && (who.ids.UID < t.MinUID || who.ids.UID == overflowUID):
		return account{}, fmt.Errorf("the job's owner has the name of the system account %q, with the ID %d: "+
			"submit it with a token of your own, or ask the operator to name the owner in users of unix_users", name, who.ids.UID)
	case t.Plugin.Isolated() && who.ids.UID == 0 && !t.Plugin.AllowRoot:
		return account{}, fmt.Errorf("the task's user %q is root, which needs allow_root = true in the plugin's config", name)
	case agent != 0 && who.ids.UID == agent:
		return account{}, nil
	case agent != 0:
		return account{}, fmt.Errorf("run the task as %q: only an agent that runs as root can change the user", name)
	}
	return who, nil
}

// lookup takes a name or a number. A number without an account is its own group too.
func lookup(name string) (account, error) {
	entry, err := user.Lookup(name)
	if number, isNumber := parseID(name); err != nil && isNumber {
		if entry, err = user.LookupId(name); err != nil {
			return account{name: name, ids: &supervisor.User{UID: number, GID: number}}, nil //nolint:nilerr // No account is needed.
		}
	}
	if err != nil {
		return account{}, err
	}
	uid, uidOK := parseID(entry.Uid)
	gid, gidOK := parseID(entry.Gid)
	if !uidOK || !gidOK {
		return account{}, fmt.Errorf("its IDs %s:%s can't be used", entry.Uid, entry.Gid)
	}
	who := account{name: entry.Username, home: entry.HomeDir, ids: &supervisor.User{UID: uid, GID: gid}}
	groups, err := entry.GroupIds()
	for _, group := range groups {
		if id, ok := parseID(group); ok {
			who.ids.Groups = append(who.ids.Groups, id)
		}
	}
	return who, err
}

// parseID refuses the largest ID, which system calls take for "leave unchanged".
func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id != 1<<32-1
}
