package dev

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"caravan/internal/localcluster"
)

// isolation is how the tasks of the cluster are confined.
type isolation struct {
	level string
	// user runs the tasks that name none.
	user *user.User
	// unveil holds MODE:PATH entries with absolute paths.
	unveil []string
}

func (i isolation) isOn() bool { return i.level != "none" }

// checkIsolation reports every problem with the flags that concern isolation.
func (o options) checkIsolation() (isolation, error) {
	i := isolation{level: o.isolation}
	if !slices.Contains([]string{"required", "partial", "none"}, i.level) {
		return i, fmt.Errorf("-isolation must be required, partial or none, not %q", i.level)
	}
	var problems []error
	if !i.isOn() {
		for _, name := range []string{"unveil", "user"} {
			if o.given[name] {
				problems = append(problems, fmt.Errorf("-%s is for isolated tasks; add -isolation required", name))
			}
		}
		return i, errors.Join(problems...)
	}
	if os.Geteuid() != 0 {
		problems = append(problems, fmt.Errorf("-isolation %s needs root; run it under sudo", i.level))
	} else if err := localcluster.CheckRoot(); err != nil {
		problems = append(problems, fmt.Errorf("-isolation %s can't work: %w; in a container, leave the flag out", i.level, err))
	}
	for _, entry := range o.unveil {
		absolute, err := absoluteUnveil(entry)
		if err != nil {
			problems = append(problems, fmt.Errorf("-unveil %s: %w", entry, err))
		}
		i.unveil = append(i.unveil, absolute)
	}
	var err error
	i.user, err = taskUser(o.user)
	return i, errors.Join(append(problems, err)...)
}

// absoluteUnveil checks an entry of -unveil, and makes its path absolute. It refuses a missing path,
// which the driver would silently leave out.
func absoluteUnveil(entry string) (string, error) {
	mode, path, _ := strings.Cut(entry, ":")
	if mode == "" || path == "" || strings.Trim(mode, "rwxc") != "" {
		return "", errors.New("write MODE:PATH with a mode of the letters r, w and x, such as rx:/opt/conda")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if path == "/" {
		return "", errors.New("that would undo the isolation; name the folders that tasks need")
	}
	_, err = os.Stat(path)
	return mode + ":" + path, cmp.Or(err, localcluster.CheckConfigText(path))
}

// taskUser returns the named user, or else the one who ran sudo, or else nobody.
func taskUser(name string) (*user.User, error) {
	if uid, _, ok := localcluster.Sudoer(); ok && name == "" {
		// Without cgo, an account of a directory service can't be looked up. The driver can.
		return &user.User{Uid: strconv.Itoa(uid), Username: cmp.Or(os.Getenv("SUDO_USER"), strconv.Itoa(uid))}, nil
	}
	name = cmp.Or(name, "nobody")
	if uid, err := strconv.ParseUint(name, 10, 31); err == nil {
		return &user.User{Uid: strconv.FormatUint(uid, 10), Username: name}, nil
	}
	found, err := user.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("-user %s: %w; a number will do too", name, err)
	}
	return found, nil
}

// apply confines the tasks of a node.
func (i isolation) apply(node *localcluster.NodeSpec) {
	if !i.isOn() {
		return
	}
	node.Confine(i.level, i.unveil)
	node.DriverConfig += fmt.Sprintf("default_user = %q\nallow_root = %t\n", i.user.Uid, i.user.Uid == "0")
}
