package journal

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/jobspec"
)

// commandOf returns the command of the first main task with its arguments, or only those if an image has the command.
func commandOf(spec *jobspec.Spec) (words []string) {
	if spec.Slurm != nil {
		// The arguments are sealed, and so is the text of --wrap.
		return []string{cmp.Or(spec.Slurm.Command, "(a script of sbatch)")}
	}
	for _, group := range spec.Groups {
		for _, task := range group.Source.Tasks {
			if !task.Lifecycle.Empty() {
				continue
			}
			if command, ok := task.Config["command"].(string); ok {
				words = append(words, command)
			}
			args, _ := task.Config["args"].([]any)
			for _, arg := range args {
				words = append(words, fmt.Sprint(arg))
			}
			if prefix := []string{"gangctl", "member", "tasks", "--"}; slices.Equal(words[:min(len(words), len(prefix))], prefix) {
				words = words[len(prefix):]
			}
			return withoutScriptShell(withoutSubmitShell(words))
		}
	}
	return nil
}

// withoutSubmitShell returns the words that were given to "gangctl submit". That puts a shell in front, which sets
// variables, enters the folder, and then executes the quoted words. Any other command is returned as it is.
func withoutSubmitShell(words []string) []string {
	shell := []string{"/bin/sh", "-c", `eval "$@"`, "gangctl"}
	start := slices.IndexFunc(words, func(word string) bool { return word == "exec" || word == `exec "$@"` })
	if start < len(shell) || !slices.Equal(words[:len(shell)], shell) {
		return words
	}
	var typed []string
	for _, word := range words[start+1:] {
		text, ok := unquote(word)
		if !ok {
			return words
		}
		typed = append(typed, text)
	}
	return typed
}

// withoutScriptShell returns the name and the arguments of a script that "gangctl submit -script" has sent along.
func withoutScriptShell(words []string) []string {
	const name = 3
	if len(words) > name && words[0] == "/bin/sh" && words[1] == "-c" && strings.HasSuffix(words[2], `"$NOMAD_TASK_DIR"/`+words[name]+` "$@"`) {
		return words[name:]
	}
	return words
}

// wordPiece matches the start of a word as submit quotes it: plain text, quoted text, a quote, or bytes in octal.
var wordPiece = regexp.MustCompile(`^(?:([\w./:,+@=-]+)|'([^']*)'|\\(')|"\$\(printf '((?:\\[0-7]{3})+)'\)")`)

func unquote(word string) (text string, ok bool) {
	var pieces strings.Builder
	for word != "" {
		match := wordPiece.FindStringSubmatch(word)
		if match == nil {
			return "", false
		}
		bytes, err := strconv.Unquote(`"` + match[4] + `"`)
		if err != nil {
			return "", false
		}
		pieces.WriteString(match[1] + match[2] + match[3] + bytes)
		word = word[len(match[0]):]
	}
	return pieces.String(), true
}
