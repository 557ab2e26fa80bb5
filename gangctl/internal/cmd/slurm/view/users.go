package view

import (
	"os/user"
	"slices"
	"strings"

	"caravan/gangctl/internal/report"
)

// Account is the Unix account of an owner's name on this machine.
type Account struct{ UID, GID, Group string }

// NoID is what Slurm writes for a user or a group whose number is unknown.
const NoID = "4294967294"

// Users finds accounts, and remembers them. The zero value is ready for use.
type Users struct{ known map[string]Account }

// Of returns an account with NoID for a name that this machine doesn't know.
func (u *Users) Of(name string) Account {
	if account, found := u.known[name]; found {
		return account
	}
	account := Account{UID: NoID, GID: NoID, Group: "nobody"}
	found, err := user.Lookup(name)
	if err != nil {
		// Without cgo only /etc/passwd is read, but the user of this process is known all the same.
		if found, err = user.Current(); err == nil && found.Username != name {
			found = nil
		}
	}
	if found != nil {
		account = Account{UID: found.Uid, GID: found.Gid, Group: found.Gid}
		if group, err := user.LookupGroupId(found.Gid); err == nil {
			account.Group = group.Name
		}
	}
	if u.known == nil {
		u.known = map[string]Account{}
	}
	u.known[name] = account
	return account
}

// ForUsers limits a query to some owners, given by name or by UID. The caller's login name also stands for the name of
// their token.
func ForUsers(query *report.SlurmQuery, names []string, login string) {
	for _, name := range names {
		query.Users = append(query.Users, name)
		if strings.Trim(name, "0123456789") != "" {
			continue
		}
		if found, err := user.LookupId(name); err == nil {
			query.Users = append(query.Users, found.Username)
		}
	}
	query.Mine = query.Mine || slices.Contains(query.Users, login)
}

// List splits the value of an option at its commas.
func List(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}

// Allows reports whether a filter's list has a value, or is empty.
func Allows(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
