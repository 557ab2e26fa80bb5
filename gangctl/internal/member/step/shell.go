package step

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"caravan/gangctl/internal/member/loginshell"
)

// shellBuiltins are the keywords and built-in commands that only the shell can run correctly, even if
// a program has the same name.
const shellBuiltins = ". : alias bg bind break builtin caller case cd command compgen complete compopt continue coproc " +
	"declare dirs disown do done elif else enable esac eval exec exit export fc fg fi for function getopts hash help " +
	"history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select set " +
	"shift shopt source suspend test then time times trap type typeset ulimit umask unalias unset until wait while"

// shell is the program that runs steps' commands. It also knows which commands can be started without
// it.
type shell struct {
	path string
	env  Env
	// required is set if the user has chosen a shell, or a file for it to read first. Every command
	// then goes through the shell.
	required bool
	// programs maps a name to its path, or to "" if the shell must run it.
	programs sync.Map
}

func newShell(env Env) *shell {
	chosen := env.Get("PARALLEL_SHELL")
	return &shell{
		path:     cmp.Or(lookPath(cmp.Or(chosen, "bash"), env), chosen, "/bin/sh"),
		env:      env,
		required: chosen != "" || env.Get("BASH_ENV") != "" && env.Get("BASH_ENV") != loginshell.BashEnv,
	}
}

// withoutShell returns the program and arguments of a command that needs no shell, or else "".
// Starting bash costs more than most small programs do.
func (s *shell) withoutShell(command string) (path string, argv []string) {
	argv = plainWords(command)
	if s.required || len(argv) == 0 || strings.Contains(argv[0], "=") {
		return "", nil
	}
	name := argv[0]
	if strings.Contains(name, "/") {
		return name, argv
	}
	if name == "echo" && slices.ContainsFunc(argv, echoesDifferently) {
		return "", nil
	}
	if known, ok := s.programs.Load(name); ok {
		path, _ = known.(string)
		return path, argv
	}
	_, function := s.env.Lookup("BASH_FUNC_" + name + "%%")
	_, oldFunction := s.env.Lookup("BASH_FUNC_" + name + "()")
	if !function && !oldFunction && !slices.Contains(strings.Fields(shellBuiltins), name) {
		path = lookPath(name, s.env)
		if path == "" {
			return "", nil // Not kept: a run may name any number of programs that don't exist.
		}
	}
	s.programs.Store(name, path)
	return path, argv
}

// echoesDifferently reports whether the shell's echo and the program may disagree about a word.
func echoesDifferently(word string) bool {
	return strings.HasPrefix(word, "-") || strings.Contains(word, `\`)
}

// plainWords splits a command of plain characters and single quotes. For any other it returns nil.
func plainWords(command string) []string {
	var words []string
	var word []byte
	quoted, open := false, false
	for _, c := range []byte(command + " ") {
		switch {
		case c == '\'':
			quoted, open = !quoted, true
		case quoted, 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', strings.IndexByte("-_.+/=:,@", c) >= 0:
			word, open = append(word, c), true
		case c != ' ':
			return nil
		case open:
			words, word, open = append(words, string(word)), word[:0], false
		}
	}
	if quoted {
		return nil
	}
	return words
}

// lookPath finds a program in env's PATH. It gives up at a relative entry, which depends on the step's folder.
func lookPath(name string, env Env) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, dir := range filepath.SplitList(cmp.Or(env.Get("PATH"), "/usr/local/bin:/usr/bin:/bin")) {
		if !filepath.IsAbs(dir) {
			if name == "bash" {
				continue
			}
			return ""
		}
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}
