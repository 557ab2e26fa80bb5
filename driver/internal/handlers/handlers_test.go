package handlers

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/driver/internal/proc"
)

// programs are the processes of the cases. Each writes its ID to NAME.pid once it is ready.
// They are in Perl, which every Debian has, and which can fork and block signals.
var programs = map[string]string{
	"worker":   `$SIG{USR1} = $SIG{TERM} = $SIG{INT} = sub {}; ready("worker")`,
	"deaf":     `ready("deaf")`,
	"ignorer":  `$SIG{USR1} = "IGNORE"; ready("ignorer")`,
	"blocker":  `sigprocmask(SIG_BLOCK, POSIX::SigSet->new(SIGUSR1)); ready("blocker")`,
	"blockall": `$all = POSIX::SigSet->new; $all->fillset; sigprocmask(SIG_BLOCK, $all); ready("blockall")`,
	"waiter": `$all = POSIX::SigSet->new; $all->fillset; sigprocmask(SIG_BLOCK, $all); note("waiter");
		$set = pack("Q", 1 << SIGUSR1 - 1); syscall($ARGV[0] + 0, $set, 0, 0, 8) while 1`,
	"trainer":  `$SIG{USR1} = sub {}; fork or ready("loader"); fork or exec("./worker"); ready("trainer")`,
	"spawner":  `unless (fork) { $SIG{USR1} = sub {}; ready("forked") } ready("spawner")`,
	"runtime":  `$SIG{$_} = sub {} for qw(USR1 SYS VTALRM); ready("runtime")`,
	"launcher": `$SIG{USR1} = $SIG{TERM} = sub {}; fork or do { setsid; exec($ARGV[-1]) }; ready("launcher")`,
}

const perlPrelude = `#!/usr/bin/perl
use POSIX;
sub note { open(my $f, ">", "$_[0].pid"); print $f $$; close $f }
sub ready { note(@_); sleep 600 while 1 }
`

func TestFind(t *testing.T) {
	const usr1, self = syscall.SIGUSR1, "echo $$ >shell.pid\n"
	// named runs the launcher with the start of another program's command line.
	named := func(program, arg string) string {
		return "ln -s launcher " + arg + "; exec -a " + program + " perl " + arg
	}
	for name, c := range map[string]struct {
		shell, script string
		signal        syscall.Signal
		// all names the processes to wait for, and want those of them that get the signal.
		all, want string
	}{
		"behind sh":             {"sh", "./worker; true", usr1, "worker", "worker"},
		"sh catches SIGINT":     {"sh", "./deaf; true", syscall.SIGINT, "deaf", ""},
		"bash traps EXIT":       {"bash", "# trap save USR1\ntrap 'echo USR1' EXIT; ./deaf --on USR1; true", usr1, "deaf", ""},
		"bash traps it too":     {"bash", "trap : EXIT; trap 'a\nb' HUP usr1\n" + self + "./deaf & wait", usr1, "deaf shell", "shell"},
		"a nested shell's trap": {"bash", "trap : EXIT; sh -c 'trap : USR1; " + self + "./deaf & wait'; true", usr1, "deaf shell", "shell"},
		"a trap of its own":     {"sh", "trap 'touch stop' USR1\n" + self + "./worker & wait", usr1, "worker shell", "shell worker"},
		"a forwarder":           {"sh", "trap 'kill -USR1 $!' USR1\n" + self + "./worker & wait", usr1, "worker shell", "worker"},
		"a translator":          {"sh", "trap 'kill -TERM $!' USR1\n" + self + "./deaf & ./runtime & wait", usr1, "deaf runtime shell", "runtime shell"},
		"nobody":                {"sh", "./deaf & ./ignorer & ./blockall & wait", usr1, "deaf ignorer blockall", ""},
		"blocked":               {"sh", "./blocker; true", usr1, "blocker", "blocker"},
		"in sigwait":            {"sh", "./waiter " + strconv.Itoa(syscall.SYS_RT_SIGTIMEDWAIT) + "; true", usr1, "waiter", "waiter"},
		"an inherited handler":  {"sh", "./trainer; true", usr1, "trainer loader worker", "trainer worker"},
		"a fork's own handler":  {"sh", "./spawner; true", usr1, "spawner forked", "forked"},
		"torchrun":              {"bash", named("/env/bin/python3.12", "torchrun") + " ./worker", syscall.SIGTERM, "launcher worker", "worker"},
		"srun":                  {"bash", named("/local/.slurm/bin/srun", "tee") + " ./deaf", usr1, "launcher deaf", ""},
		"gangctl":               {"bash", named("/usr/bin/gangctl", "tee") + " ./deaf", usr1, "launcher deaf", ""},
	} {
		for _, form := range []string{"-c", "file"} {
			t.Run(name+"/"+form, func(t *testing.T) {
				dir := t.TempDir()
				for program, text := range programs {
					require.NoError(t, os.WriteFile(filepath.Join(dir, program), []byte(perlPrelude+text), 0o755))
				}
				require.NoError(t, os.WriteFile(dir+"/run.sh", []byte(c.script+"\n"), 0o644))
				cmd := exec.Command(c.shell, "run.sh")
				if form == "-c" {
					cmd = exec.Command(c.shell, "-c", c.script)
				}
				family := start(t, dir, cmd)
				assert.EventuallyWithT(t, func(t *assert.CollectT) {
					pids := map[string]int{}
					for name := range strings.FieldsSeq(c.all) {
						text, _ := os.ReadFile(filepath.Join(dir, name+".pid"))
						pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
						require.NoError(t, err, name)
						pids[name] = pid
					}
					var want []int
					for name := range strings.FieldsSeq(c.want) {
						want = append(want, pids[name])
					}
					assert.ElementsMatch(t, want, Find(family(), c.signal), "%v", pids)
				}, 30*time.Second, 10*time.Millisecond)
			})
		}
	}
}

// start returns a function that lists the command and its descendants, which end with the test.
func start(t *testing.T, dir string, cmd *exec.Cmd) func() []proc.Process {
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setsid: true}
	require.NoError(t, cmd.Start())
	family := func() []proc.Process {
		leader, err := proc.Read(cmd.Process.Pid)
		require.NoError(t, err)
		return slices.Insert(proc.List().Family(leader.PID), 0, leader)
	}
	t.Cleanup(func() {
		for _, p := range family() {
			_ = syscall.Kill(p.PID, syscall.SIGKILL)
		}
		_ = cmd.Wait()
	})
	return family
}
