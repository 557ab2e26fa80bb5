//go:build gnu

package parallel

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func gnu(t *testing.T, stdin string, args ...string) outcome {
	cmd := exec.Command("parallel", append([]string{"--will-cite"}, args...)...)
	var out, errs bytes.Buffer
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "PARALLEL_SHELL=bash"}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(t, err, "install GNU parallel")
	}
	return outcome{out.String(), errs.String(), cmd.ProcessState.ExitCode()}
}

// untimed returns a job log without its two columns of times, whose form it checks.
func untimed(t *testing.T, path string) []string {
	lines := strings.Split(read(t, path), "\n")
	for i := 1; i < len(lines)-1; i++ {
		fields := strings.Split(lines[i], "\t")
		require.Regexp(t, `^\d{10}\.\d{3} [ \d]{6}\.\d{3}$`, fields[2]+" "+fields[3])
		lines[i] = strings.Join(slices.Delete(fields, 2, 4), "\t")
	}
	return lines
}

func TestGNUGivesTheSame(t *testing.T) {
	paths := []string{"a/b.c/d.e.f", "a.b/c", "/x", ".bashrc", "a/.b", "a/", "/", "a//b", "", "a.", "x y/z w.t", "a/b/"}
	words := strings.Fields
	for _, c := range []struct {
		stdin string
		args  []string
	}{
		{args: slices.Concat(words("printf '<%s>' :::"), awkwardValues())},
		{args: slices.Concat([]string{"-q", "printf", "<%s>", "a {} b", ":::"}, awkwardValues())},
		{args: slices.Concat(words("-n3 echo x{}y {2} :::"), awkwardValues())},
		{args: slices.Concat(words("-N3 echo x{}y {2} :::"), awkwardValues())},
		{args: slices.Concat(words("echo {.} {/} {//} {/.} {#} {%} :::"), paths)},
		{stdin: strings.Join(awkwardValues(), "\n"), args: words("echo x")},
		{stdin: "a\nb\x00c d\x00", args: words("-0 echo")},
		{stdin: "a\n\nb\n", args: words("-r echo")},
		{stdin: "a,b,c", args: words("-d , echo")},
		{stdin: "a, b\nc,d\n", args: words("--colsep , echo {2} {1}")},
		{stdin: "1\n2\n", args: words("echo ::: a b :::: -")},
		{stdin: "echo a; echo b >&2\nexit 2\n"},
		{args: words("echo {2} {1.} {-1} {3} ::: a.b b ::: 1 2")},
		{args: words("--max-args 3 echo ::: a b c ::: 1 2")},
		{args: words("echo ::: a b c :::+ 1 2 ::: x y")},
		{args: words("--link echo ::: a b c ::: 1 2")},
		{args: words("echo ::: a b :::")},
		{args: words("-N0 echo a {#} ::: a b")},
		{args: words("-I @@ echo @@ {} ::: a")},
		{args: words("--tag seq ::: 1 2 ::: 3")},
		{args: words("--tagstring x{#} seq ::: 2 3")},
		{args: words("echo $PARALLEL_SEQ $PARALLEL_JOBSLOT ::: a b")},
		{args: words("--retries 3 echo x; exit ::: 0 2")},
		{args: words("kill -9 $$; ::: :")},
		{args: words("--timeout 1 sleep ::: 600")},
		{args: words("--halt now,fail=1 exit ::: 0 3 4")},
		{args: words("--halt soon,fail=2 exit ::: 0 3 4 5")},
		{args: words("--halt now,success=1 exit ::: 2 0 4")},
		{args: words("--halt now,done=2 exit ::: 2 3 4")},
		{args: words("--halt now,fail=50% exit ::: 2 0 4 5 0 0")},
	} {
		ours, theirs := temp(t, "log"), temp(t, "log")
		want := gnu(t, c.stdin, append([]string{"-kj1", "--joblog", theirs}, c.args...)...)
		got := call{stdin: c.stdin}.run(append([]string{"-kj1", "--joblog", ours}, c.args...)...)
		if strings.Contains(want.err, "parallel: ") { // Each has its own words for a halt or a timeout.
			require.Contains(t, got.err, "gangctl parallel: ")
			want.err, got.err = "", ""
		}
		assert.Equal(t, want, got, "%q", c.args)
		assert.Equal(t, untimed(t, theirs), untimed(t, ours), "%q", c.args)
	}
}

func TestGNUResumesOurLogAndWeItsLog(t *testing.T) {
	log := temp(t, "log")
	args := func(flag string, values ...string) []string {
		return append([]string{"-k", "--joblog", log, flag, "echo {#}\nexit {}", ":::"}, values...)
	}
	assert.Equal(t, outcome{out: "1\n2\n", status: 1}, run(args("--resume", "0", "1")...))
	assert.Equal(t, outcome{out: "3\n4\n", status: 1}, gnu(t, "", args("--resume", "0", "1", "1", "0")...))
	assert.Equal(t, outcome{out: "2\n3\n5\n"}, run(args("--resume-failed", "0", "0", "0", "0", "0")...))
	assert.Equal(t, outcome{}, gnu(t, "", args("--resume-failed", "0", "0", "0", "0", "0")...))
}
