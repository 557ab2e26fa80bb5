package parallel

import (
	"context"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/member/parallel"
	"caravan/gangctl/internal/member/step"
)

func TestCommands(t *testing.T) {
	for line, want := range map[string]string{
		"echo {.} {/} {//} {/.} {#} ::: a/b.c/d.e.f /x": "echo a/b.c/d.e d.e.f a/b.c d.e 1|echo /x x / x 2",
		"echo {2} {1.} {-1} ::: a.b b ::: 1 2":          "echo 1 a 1|echo 2 a 2|echo 1 b 1|echo 2 b 2",
		"--max-args 2 echo x{}y ::: a b c":              "echo xa by|echo xcy",
		"-N2 echo x{}y ::: a b c":                       "echo xay xby|echo xcy",
		"-kN0 echo hi {#} ::: a b":                      "echo hi 1|echo hi 2",
		"echo ::: a b c :::+ 1 2":                       "echo a 1|echo b 2",
		"-link echo ::: a b c ::: 1 2":                  "echo a 1|echo b 2|echo c 1",
		"echo ::: a :::":                                "echo a ''",
		"--colsep=, echo {2} ::: a,b":                   "echo b",
		"-C= echo {2} ::: a=b":                          "echo b",
		"-I @@ echo @@ {} ::: a":                        "echo a {}",
		"-q echo $x ::: a;":                             "echo '$x' 'a;'",
		"-- A={} env ::: a;":                            "A='a;' env",
		"::: a;":                                        "a;",
	} {
		got := run(append([]string{"--dry-run"}, strings.Fields(line)...)...)
		assert.Equal(t, outcome{out: strings.ReplaceAll(want, "|", "\n") + "\n"}, got, line)
	}
}

func TestArgumentsArriveByteForByte(t *testing.T) {
	values := append(awkwardValues(), "new\nline")
	want := outcome{out: "<" + strings.Join(values, "><") + ">"}
	// The first is the shell's own, and the second mostly starts without a shell.
	for _, printf := range []string{"printf", "env printf"} {
		assert.Equal(t, want, run(slices.Concat([]string{"-k", printf + " '<%s>'", ":::"}, values)...))
	}
	assert.Equal(t, want, call{stdin: strings.Join(values, "\x00")}.run("-k0q", "printf", "<%s>"))
}

func TestEchoIsTheShells(t *testing.T) {
	assert.Equal(t, outcome{out: "--version\na\\c\na  b\n"}, run("-k", "echo", ":::", "--version", `a\c`, "a  b"))
}

func TestLinesAsWindowsSavesThem(t *testing.T) {
	assert.Equal(t, outcome{out: "[a][b]"}, call{stdin: "\ufeffa\r\nb"}.run("-k", "printf [%s]"))
	assert.Equal(t, outcome{out: "[a\r]"}, call{stdin: "a\r\n"}.run("-d", `\n`, "printf [%s]"))
}

func TestFilesAndStdinMultiply(t *testing.T) {
	file := temp(t, "values")
	require.NoError(t, os.WriteFile(file, []byte("a\nb\n"), 0o600))
	assert.Equal(t, outcome{out: "a 1\na 2\nb 1\nb 2\n"}, call{stdin: "1\n2\n"}.run("-k", "-a", file, "echo", "::::", "-"))
}

func TestBadInputIsRefusedByName(t *testing.T) {
	for line, want := range map[string]string{
		"--pipe cat":                     "option --pipe is not supported",
		"-X echo":                        "option -X is not supported",
		"-pipepart cat":                  "option -pipepart is not supported",
		"-delimeter , echo":              "the nearest is --delimiter",
		"-j":                             "-j needs a value",
		"-j x echo":                      `-j "x": must be a whole number`,
		"-j 5000 echo":                   "at most 4096",
		"-gpus 1.5 echo":                 `-gpus "1.5"`,
		"-gpus NaN echo":                 `-gpus "NaN"`,
		"-gpus 0.0001 echo":              "the smallest step is 0.001",
		"-gpus 0.5 echo ::: a":           "-gpus 0.5 does not fit here, in 2 cores and no GPU",
		"-cpus 3 echo ::: a":             "-cpus 3 does not fit",
		"--joblog + echo":                "must name a file",
		"--joblog +- --resume echo":      "need --joblog",
		"-I \xff echo":                   "must be UTF-8",
		"--resume echo":                  "need --joblog",
		"--halt now echo":                "as in now,fail=1",
		"--timeout 200% echo":            `--timeout "200%"`,
		"echo {=s/a/b/=} ::: a":          "{= =} is not supported",
		"echo :::: /no/such":             "/no/such",
		"echo :::: /":                    "is a directory",
		"echo :::+ a":                    "no source before",
		"--wd /no/such echo ::: a":       "/no/such is not a folder",
		"--joblog /no/such/x echo ::: a": "open the job log",
	} {
		got := call{env: step.Env{"CARAVAN_CPUS=2", "CUDA_VISIBLE_DEVICES="}}.run(strings.Fields(line)...)
		assert.Equal(t, statusError, got.status, line)
		assert.Contains(t, got.err, want, line)
		assert.Empty(t, got.out, line)
	}
}

func TestABadValueStopsTheRunAndKeepsEarlierSteps(t *testing.T) {
	for value, want := range map[string]string{
		"b\x00":                     "standard input, value 2: has a NUL",
		strings.Repeat("b", 1<<20):  "value 2: longer than the limit",
		strings.Repeat("'b", 1<<15): "the command of step 2 has",
	} {
		got := call{stdin: "a\n" + value + "\nc\n"}.run("echo")
		assert.Equal(t, "a\n", got.out)
		assert.Contains(t, got.err, want)
		assert.Equal(t, statusError, got.status)
	}
}

func TestAStoredSourceEndsAtItsFirstBadValue(t *testing.T) {
	for _, line := range []string{"--bar echo :::: /dev/zero", "echo ::: a :::: /dev/zero"} {
		assert.Contains(t, run(strings.Fields(line)...).err, "/dev/zero, value 1: longer than the limit", line)
	}
}

func TestTheJobLogDoesNotReplaceTheValues(t *testing.T) {
	file := temp(t, "values")
	require.NoError(t, os.WriteFile(file, []byte("a\n"), 0o600))
	assert.Contains(t, run("--joblog", file, "echo", "::::", file).err, "is also a source of values")
	assert.Equal(t, "a\n", read(t, file))
}

func TestAPipeWithNoOtherEndHoldsNothingUp(t *testing.T) {
	pipe := temp(t, "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	assert.Contains(t, run("--joblog", pipe, "--resume", "echo", ":::", "a").err, "not a regular file")

	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	assert.Contains(t, call{}.runIn(ctx, "echo", "::::", pipe).err, "interrupted")
	assert.Contains(t, call{}.runIn(ctx, "--joblog", pipe, "echo", ":::", "a").err, "interrupted")
}

func TestOutputIsGroupedAndOrdered(t *testing.T) {
	got := run("-j3", "echo {}; "+barrier(t, 3)+"; echo {}; echo {} >&2", ":::", "a", "b", "c")
	assert.Regexp(t, `^(a\na\n|b\nb\n|c\nc\n){3}$`, got.out)
	assert.ElementsMatch(t, []string{"a", "b", "c"}, strings.Fields(got.err))

	flag := temp(t, "flag")
	got = run("-j2", "-k", ":::", awaitFile(flag)+"; seq 100000", "seq 100000; echo end; touch "+flag)
	assert.Equal(t, outcome{out: numbers(100000) + numbers(100000) + "end\n"}, got)
}

func TestTags(t *testing.T) {
	assert.Equal(t, "a b\t1\na b\t2\n", run("--tag", "seq 2; :", ":::", "a b").out)
	assert.Equal(t, "1:a\tx\n1:a\ty", run("--lb", "--tagstring", "{#}:{}", `printf 'x\ny'; :`, ":::", "a").out)
}

func TestSlotsLimitHowManyRun(t *testing.T) {
	dir := t.TempDir()
	got := call{stdin: numbers(30)}.run("--max-procs", "3", "mkdir "+dir+"/{%} && "+barrier(t, 3)+" && echo $PARALLEL_JOBSLOT && rmdir "+dir+"/{%}")
	require.Zero(t, got.status, got.err)
	assert.Equal(t, []string{"1", "2", "3"}, slices.Compact(slices.Sorted(strings.FieldsSeq(got.out))))
}

func TestExitStatus(t *testing.T) {
	for line, want := range map[string]int{
		"exit ::: 0 3 4":                           2,
		"no-such-program ::: a":                    1,
		"--halt now,fail=1 exit ::: 0 3 4":         3,
		"--halt soon,fail=2 exit ::: 0 3 4 5":      2,
		"--halt now,success=1 exit ::: 2 0 4":      0,
		"--halt now,done=1 exit ::: 2 0":           2,
		"--halt now,fail=50% exit ::: 2 0 4 5 0 0": 50,
		"--halt 2 kill -TERM $$; ::: :":            143,
	} {
		assert.Equal(t, want, run(strings.Fields("-j1 "+line)...).status, line)
	}
	assert.Equal(t, parallel.StatusManyFailures, call{stdin: numbers(120)}.run("false").status)
}

func TestHaltNowEndsRunningStepsAndSoonLetsThemFinish(t *testing.T) {
	pid := temp(t, "pid")
	got := run("-j2", "--halt", "now,fail=1", ":::", "sleep 600 & echo $! >"+pid+".new; mv "+pid+".new "+pid+"; wait", awaitFile(pid)+"; exit 7", "echo never")
	assert.Equal(t, 7, got.status)
	assert.Empty(t, got.out)
	requireEnded(t, pid)

	log := temp(t, "log")
	got = run("-j2", "--joblog", log, "--halt", "soon,fail=1", ":::", "until grep -q ^2 "+log+"; do sleep 0.02; done; echo done", "exit 7", "echo never")
	assert.Equal(t, 7, got.status)
	assert.Equal(t, "done\n", got.out)
}

func TestTimeoutKillsAStepThatIgnoresSIGTERM(t *testing.T) {
	t.Parallel()
	log, pid := temp(t, "log"), temp(t, "pid")
	// A try that is ended before it has set its trap shows nothing, so the next gets longer.
	var got outcome
	for timeout := 250 * time.Millisecond; !isNonEmptyFile(pid); timeout *= 2 {
		require.Less(t, timeout, testTimeout)
		got = run("--timeout", timeout.String(), "--joblog", log, ":::", "trap '' TERM; echo so far; sleep 600 & echo $! >"+pid+"; wait")
	}
	assert.Equal(t, 1, got.status)
	assert.Equal(t, "so far\n", got.out)
	assert.Equal(t, []string{"-1"}, column(t, log, 6))
	requireEnded(t, pid)
}

func TestABackgroundProcessDoesNotHoldItsStep(t *testing.T) {
	flag := temp(t, "flag")
	require.NoError(t, os.WriteFile(flag, nil, 0o600))
	assert.Equal(t, outcome{out: "a\n"}, run(":::", "(while [ -e "+flag+" ]; do sleep 0.1; done) & echo a"))
}

func TestRetriesCountEveryAttempt(t *testing.T) {
	tries := temp(t, "tries")
	step := "echo x >>" + tries + "; grep -c x " + tries + "; [ $(wc -l <" + tries + ") = 5 ]"
	assert.Equal(t, outcome{out: "3\n", status: 1}, run("--retries", "3", ":::", step))
	assert.Equal(t, outcome{out: "5\n"}, run("--retries", "3", ":::", step))
}

func TestResume(t *testing.T) {
	log := temp(t, "log")
	again := func(flag string, values ...string) outcome {
		return run(append([]string{"-j1", "--joblog", log, flag, "echo {#}; exit {}", ":::"}, values...)...)
	}
	assert.Equal(t, outcome{out: "1\n2\n", status: 1}, again("--resume", "1", "0"))
	assert.Equal(t, outcome{out: "3\n"}, again("--resume", "1", "0", "0"))
	assert.Equal(t, outcome{out: "1\n"}, again("--resume-failed", "0", "0", "0"))
	assert.Equal(t, outcome{}, again("--resume-failed", "0", "0", "0"))
	assert.Equal(t, []string{"1", "2", "3", "1"}, column(t, log, 0))

	before := read(t, log)
	assert.Equal(t, statusError, run("--joblog", log, "echo", "::::", "/no/such").status)
	assert.Zero(t, again("--dry-run", "0").status)
	assert.Equal(t, before, read(t, log))
}

func TestAnInterruptEndsNestedStepsAndLogsNoneOfThem(t *testing.T) {
	t.Parallel()
	log, pid := temp(t, "log"), temp(t, "pid")
	ctx, interrupt := context.WithCancel(t.Context())
	done := call{}.runInBackground(ctx, "-j1", "--joblog", log, ":::", "true", `$NESTED ::: 'trap "" TERM; echo $$ >`+pid+`; exec sleep 600'`)
	requireFile(t, pid)
	interrupt()
	assert.Equal(t, statusError, (<-done).status)
	assert.Equal(t, []string{"1"}, column(t, log, 0))
	requireEnded(t, pid)
}

func TestStepsEndWithTheirRun(t *testing.T) {
	for _, script := range []string{
		`sleep 600 & echo $! >$PID; kill -s QUIT $PPID; wait`,
		`echo $$ >$PID; kill -s KILL $PPID; exec sleep 600`,
	} {
		pid := temp(t, "pid")
		assert.Equal(t, 1, call{env: step.Env{"PID=" + pid}}.run("$NESTED ::: {}", ":::", script).status)
		requireEnded(t, pid)
	}
}

func TestExportedFunctionsComeBeforePrograms(t *testing.T) {
	c := call{env: step.Env{"BASH_FUNC_ls%%=() { echo function $1; }"}}
	assert.Equal(t, outcome{out: "function a\n"}, c.run("ls", ":::", "a"))
}

func TestAScriptWithoutAnInterpreterLineRuns(t *testing.T) {
	script := temp(t, "script")
	require.NoError(t, os.WriteFile(script, []byte("echo got $1\n"), 0o700))
	assert.Equal(t, outcome{out: "got a\n"}, run(script, ":::", "a"))
}

func TestStepsArePackedOnShares(t *testing.T) {
	c := call{stdin: numbers(6), env: step.Env{"CUDA_VISIBLE_DEVICES=A,B", "CARAVAN_GPU_MILLI=500,1000", "CARAVAN_GPU_MEMORY_MIB=8000,40000"}}
	got := c.run("-gpus", "0.25", "-N0", barrier(t, 6)+"; echo $CUDA_VISIBLE_DEVICES:$CARAVAN_GPU_MILLI:$CARAVAN_GPU_MEMORY_MIB")
	assert.ElementsMatch(t, []string{"A:250:4000", "A:250:4000", "B:250:10000", "B:250:10000", "B:250:10000", "B:250:10000"}, strings.Fields(got.out))
}

func TestProgress(t *testing.T) {
	got := call{stdin: "0\n1\n0\n"}.run("--bar", "exit")
	assert.True(t, strings.HasSuffix(got.err, "100% [########################] 3/3, 1 failed\n"), got.err)
}
