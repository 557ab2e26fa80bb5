// Package walkthrough_test runs the commands of the manual's walk-throughs, as a reader would type them.
//
// A page's `sh` blocks run in order in one bash, and any command that fails ends the test. A `text` block
// right after an `sh` block shows its output, which is checked as missingLine says. A word after `sh` on the
// opening fence, which readers don't see, changes how the block runs:
//
//	background  It runs in a shell of its own, as in a second terminal, and gets Ctrl-C when the test ends.
//	            The page goes on once the block has printed the output that is shown.
//	retry       It runs again until it prints the output that is shown, so it must change nothing.
//	skip        It doesn't run.
package walkthrough_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"

	"caravan/e2e/harness"
	"caravan/internal/localcluster"
)

// step is one `sh` block of a page.
type step struct {
	line int
	// mode is the word after `sh` on the fence, if there is one.
	mode   string
	script string
	// shown is the output that the page shows, if it shows any.
	shown string
}

func parseSteps(source []byte) []step {
	var steps []step
	_ = ast.Walk(goldmark.DefaultParser().Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		block, ok := node.(*ast.FencedCodeBlock)
		if !entering || !ok || string(block.Language(source)) != "sh" {
			return ast.WalkContinue, nil
		}
		s := step{
			line:   1 + bytes.Count(source[:block.Info.Segment.Start], []byte("\n")),
			mode:   strings.TrimSpace(strings.TrimPrefix(string(block.Info.Segment.Value(source)), "sh")),
			script: string(block.Lines().Value(source)),
		}
		if next, ok := block.NextSibling().(*ast.FencedCodeBlock); ok && string(next.Language(source)) == "text" {
			s.shown = string(next.Lines().Value(source))
		}
		steps = append(steps, s)
		return ast.WalkContinue, nil
	}) // Only the function above could fail it.
	return steps
}

// missingLine returns an error for the first line of shown that the output lacks. The output may have
// more lines, and another order, since members print at the same time. Each of its lines counts once.
// The width of spaces doesn't matter, and "..." in shown stands for any text within a line.
func missingLine(shown, output string) error {
	squeeze := func(line string) string { return strings.Join(strings.Fields(line), " ") }
	unused := strings.Split(output, "\n")
	for line := range strings.Lines(shown) {
		want := squeeze(line)
		if want == "" || want == "..." {
			continue
		}
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*") + "$")
		i := slices.IndexFunc(unused, func(got string) bool { return pattern.MatchString(squeeze(got)) })
		if i < 0 {
			return fmt.Errorf("the page shows %q, but the output is:\n%s", want, output)
		}
		unused = slices.Delete(unused, i, i+1)
	}
	return nil
}

// reader says where the commands of a page run.
type reader struct {
	// dir is the folder in which the shells start.
	dir string
	// env has variables beyond the host's. The built gangctl and the tests' nomad are always on the PATH.
	env []string
	// replace has pairs of old and new text for the commands and their output, as for a fixed path.
	replace []string
}

// follow runs a page, whose path is relative to the checkout.
func (r reader) follow(t *testing.T, path string) {
	t.Helper()
	source, err := os.ReadFile(harness.Path(path))
	require.NoError(t, err)
	steps := parseSteps([]byte(strings.NewReplacer(r.replace...).Replace(string(source))))
	require.NotEmpty(t, steps, "%s has no sh block", path)
	terminal := r.openShell(t)
	for _, s := range steps {
		where, began := fmt.Sprintf("%s:%d", path, s.line), time.Now()
		run := func() string {
			output, err := terminal.run(s.script)
			require.NoError(t, err, "%s:\n%s\n%s", where, s.script, output)
			return output
		}
		switch s.mode {
		case "":
			require.NoError(t, missingLine(s.shown, run()), where)
		case "retry":
			harness.Poll(t, where, func() error { return missingLine(s.shown, run()) })
		case "background":
			r.runInBackground(t, where, s)
		case "skip":
		default:
			t.Fatalf("%s: %q is none of background, retry and skip", where, s.mode)
		}
		t.Logf("%s took %s", where, time.Since(began).Round(time.Millisecond))
	}
}

// bash prepares a shell that exits when a command fails, in a process group of its own.
func (r reader) bash(t *testing.T, args ...string) *exec.Cmd {
	programs := harness.Programs(t)
	path := "PATH=" + filepath.Dir(programs.Gangctl) + ":" + filepath.Dir(programs.Nomad) + ":" + os.Getenv("PATH")
	cmd := exec.Command("bash", append([]string{"-e", "-o", "pipefail"}, args...)...)
	cmd.Dir = r.dir
	cmd.Env = slices.Concat(localcluster.HostEnv(), []string{path, "NOMAD_CLI_SHOW_HINTS=false"}, r.env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func signalGroup(cmd *exec.Cmd, signal syscall.Signal) {
	_ = syscall.Kill(-cmd.Process.Pid, signal) // It fails only if all have ended.
}

func (r reader) runInBackground(t *testing.T, where string, s step) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	defer log.Close()
	output := func() string {
		printed, err := os.ReadFile(log.Name())
		require.NoError(t, err)
		return string(printed)
	}
	cmd := r.bash(t, "-c", s.script)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // Any end before Ctrl-C is a failure, and any after it is none.
		close(ended)
	}()
	t.Cleanup(func() {
		signalGroup(cmd, syscall.SIGINT)
		select {
		case <-ended:
		case <-time.After(harness.Patience):
			signalGroup(cmd, syscall.SIGKILL)
			t.Errorf("%s outlasted Ctrl-C", where)
		}
		if t.Failed() {
			t.Logf("%s printed:\n%s", where, output())
		}
	})
	harness.Poll(t, where, func() error {
		select {
		case <-ended:
			t.Fatalf("%s has ended", where)
		default:
		}
		return missingLine(s.shown, output())
	})
}

// shell is a bash that keeps its variables and its folder from one script to the next.
type shell struct {
	cmd    *exec.Cmd
	stdin  io.Writer
	stdout *bufio.Reader
	// files is the folder for the script that runs and for its output.
	files string
}

func (r reader) openShell(t *testing.T) *shell {
	t.Helper()
	cmd := r.bash(t, "-s")
	files := t.TempDir()
	cmd.Env = append(cmd.Env, "PAGE_FILES="+files)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		signalGroup(cmd, syscall.SIGKILL)
		_ = cmd.Wait() // It reports the signal.
	})
	return &shell{cmd: cmd, stdin: stdin, stdout: bufio.NewReader(stdout), files: files}
}

// run returns both outputs of a script. After an error the shell is gone.
func (s *shell) run(script string) (string, error) {
	if err := os.WriteFile(filepath.Join(s.files, "script"), []byte(script), 0o644); err != nil {
		return "", err
	}
	timeout := time.AfterFunc(harness.Patience, func() { signalGroup(s.cmd, syscall.SIGKILL) })
	defer timeout.Stop()
	if _, err := fmt.Fprintln(s.stdin, `. "$PAGE_FILES/script" </dev/null >"$PAGE_FILES/output" 2>&1; echo`); err != nil {
		return "", err
	}
	_, exited := s.stdout.ReadString('\n')
	output, err := os.ReadFile(filepath.Join(s.files, "output"))
	if exited != nil {
		return string(output), fmt.Errorf("a command failed, or ran for more than %s", harness.Patience)
	}
	return string(output), err
}

func TestParseSteps(t *testing.T) {
	page := "# A\n\n```sh\na\n```\n\n```text\nb\n```\n\n```sh retry\nc\n```\n\nWords.\n\n```text\nd\n```\n\n```hcl\ne\n```\n"
	assert.Equal(t, []step{{line: 3, script: "a\n", shown: "b\n"}, {line: 11, mode: "retry", script: "c\n"}}, parseSteps([]byte(page)))
}

func TestMissingLine(t *testing.T) {
	const output = "ID      STATE\na-k3x9  running\n[0] hello\n"
	for _, shown := range []string{"", "[0] hello\n...\nID STATE\n", "a-... running\n"} {
		assert.NoError(t, missingLine(shown, output), shown)
	}
	for _, shown := range []string{"hello\n", "a-... failed\n", "[0] hello\n[0] hello\n", "ID ... running\n"} {
		assert.Error(t, missingLine(shown, output), shown)
	}
}

func TestShellKeepsVariablesAndStopsAtAFailure(t *testing.T) {
	for _, failing := range []string{"false", "false | cat", "B=$(false)"} {
		terminal := reader{dir: t.TempDir()}.openShell(t)
		_, err := terminal.run("A=kept\n")
		require.NoError(t, err)
		output, err := terminal.run("echo $A >&2\n" + failing + "\necho too far\n")
		require.Error(t, err, failing)
		assert.Equal(t, "kept\n", output)
	}
}
