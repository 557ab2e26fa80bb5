package submit

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/member/loginshell"
	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

const (
	shell   = "/bin/sh"
	taskDir = `"$NOMAD_TASK_DIR"`
)

// commandLine returns the task's command line, in words that Nomad leaves unchanged (see isLiteral).
// If the user's command can't be passed as it is, a shell rebuilds it from quoted words and executes
// it. The words stay separate arguments, because Linux limits the size of each.
func (r *request) commandLine() []string {
	command := slices.Concat(r.launcherPrefix(), r.program())
	prelude := slices.Concat(r.exports(), r.enterFolder())
	if r.output == "" && len(prelude) == 0 && !r.mayStartBash() && !slices.ContainsFunc(command, func(arg string) bool { return !isLiteral(arg) }) {
		return command
	}
	if r.mayStartBash() {
		prelude = append(prelude, loginshell.Prelude)
	}
	start := []string{"exec"}
	if r.output != "" {
		start = r.execWithOutput()
	}
	return slices.Concat([]string{shell, "-c", `eval "$@"`, "gangctl"}, prelude, start, quoteAll(command))
}

// mayStartBash reports whether the command may come to run a login shell. In an image only a script
// or such a shell itself counts, since any other command must run without /bin/sh.
func (r *request) mayStartBash() bool {
	return r.image == "" || r.script != nil || path.Base(r.command[0]) == "bash" && slices.ContainsFunc(r.command, loginFlag.MatchString)
}

var loginFlag = regexp.MustCompile(`^(-[a-z]*l[a-z]*|--login)$`)

// launcherPrefix returns the gangctl member command to put before the user's, for jobs in which not
// every member runs it. For other jobs it returns nil.
func (r *request) launcherPrefix() []string {
	switch framework := r.gangOptions.framework(); {
	case r.steps:
		return []string{"gangctl", "member", "serve", "--"}
	case framework == "mpi", framework == "ray", framework == "spark":
		return []string{"gangctl", "member", framework, "--"}
	}
	return nil
}

// program returns the user's command. A script's path is resolved only when it starts, so that each
// process of an MPI world runs its own member's copy.
func (r *request) program() []string {
	if r.script == nil {
		return r.command
	}
	words := slices.Concat([]string{"exec"}, r.script.interpreter(), []string{taskDir + "/" + r.script.name, `"$@"`})
	return append([]string{shell, "-c", strings.Join(words, " "), r.script.name}, r.command...)
}

// literalEnv returns the variables that the task's env block can hold.
func (r *request) literalEnv() map[string]string {
	env := map[string]string{}
	if !r.isArray() && !r.gang && r.gangOptions.framework() == "" {
		// An array of one runs as a plain job, and its script should not have to know.
		env = map[string]string{gate.EnvIndex: "0", gate.EnvCount: "1", gate.EnvGangRank: "0", gate.EnvGangSize: "1"}
	}
	if r.cores > 0 {
		env[step.EnvCPUs] = strconv.Itoa(r.cores)
	}
	maps.Copy(env, r.connection)
	maps.Copy(env, r.env)
	maps.DeleteFunc(env, func(_, value string) bool { return !isLiteral(value) })
	return env
}

func (r *request) exports() (commands []string) {
	for _, name := range slices.Sorted(maps.Keys(r.env)) {
		if value := r.env[name]; !isLiteral(value) {
			commands = append(commands, "export "+name+"="+quote(value)+";")
		}
	}
	return commands
}

func (r *request) enterFolder() []string {
	switch {
	case r.workdir != "":
		// With this status the driver quotes the shell's error.
		return []string{"cd -- " + quote(r.workdir) + " || exit 126;"}
	case r.files != nil:
		return []string{"cd " + taskDir + " || exit;"}
	case r.image != "":
		return nil
	}
	return []string{"cd " + quote(r.submitDir) + ` 2>/dev/null || echo "gangctl: the folder of the submission isn't here; running in $PWD" >&2;`}
}

// execWithOutput returns shell text that runs the command under gangctl member tee. Where there is no
// gangctl, as in most images, the output goes only to the file.
func (r *request) execWithOutput() []string {
	return []string{
		"set -- " + r.outputPattern().shellWord(r.id, r.name) + ";",
		`if command -v gangctl >/dev/null; then set -- gangctl member tee "$1" --;`,
		`else mkdir -p "$(dirname "$1")" && exec >>"$1" 2>&1 || exit; set --; fi;`,
		`exec "$@"`,
	}
}
