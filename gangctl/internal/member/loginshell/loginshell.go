// Package loginshell keeps gangctl on the PATH of a task's login shells.
//
// Debian's /etc/profile replaces PATH. A bash that isn't interactive reads the file that BASH_ENV
// names after its profiles, so that file can add gangctl's folder again. Unlike an exported function
// this passes through /bin/sh, and also serves what the shell starts, such as timeout or Python.
package loginshell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	fileName = ".gangctl.bash"
	// BashEnv is our value of BASH_ENV. Bash expands it, so it is right on every member that a step goes to.
	BashEnv = "$NOMAD_TASK_DIR/" + fileName
	// envFolder has gangctl's folder on this member.
	envFolder = "CARAVAN_GANGCTL_DIR"
	// script changes nothing for a shell that finds gangctl, and stays out of the trace of bash -x.
	script = `{ command -v gangctl || ! declare -p ` + envFolder + ` || PATH=$PATH:$` + envFolder + `; } >/dev/null 2>&1`
)

// Prelude is the text with which /bin/sh sets this up for the command that follows. It has no "${",
// which Nomad would interpolate. It leaves a task alone that has a BASH_ENV of its own, or no gangctl.
const Prelude = `[ -n "$BASH_ENV" ] || [ -z "$NOMAD_TASK_DIR" ] || { ` +
	envFolder + `=$(command -v gangctl) && ` + envFolder + `=$(dirname "$` + envFolder + `") && ` +
	`echo '` + script + `' >"` + BashEnv + `" && export ` + envFolder + ` BASH_ENV='` + BashEnv + `' || :; } 2>/dev/null;`

// With does for an environment what Prelude does, with this program as gangctl.
func With(env []string) []string {
	get := func(key string) (value string) {
		for _, entry := range env {
			if rest, found := strings.CutPrefix(entry, key+"="); found {
				value = rest
			}
		}
		return value
	}
	self, err := os.Executable()
	if err != nil || get("BASH_ENV") != "" || get("NOMAD_TASK_DIR") == "" {
		return env
	}
	// A task whose folder is read-only still runs, with the PATH that its profile gives it.
	if os.WriteFile(filepath.Join(get("NOMAD_TASK_DIR"), fileName), []byte(script+"\n"), 0o644) != nil {
		return env
	}
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return entry == "BASH_ENV=" || strings.HasPrefix(entry, envFolder+"=") })
	return append(env, envFolder+"="+filepath.Dir(self), "BASH_ENV="+BashEnv)
}
