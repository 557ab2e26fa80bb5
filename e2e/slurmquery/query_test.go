// Package slurmquery tests squeue, sacct, sinfo, scancel and scontrol on a cluster with ACLs. e2e/slurm compares them
// with the real ones.
package slurmquery

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// shell is a user with Slurm's commands on their PATH, in a folder of their own.
type shell struct {
	*harness.Cluster
	dir string
}

// newShell gives the user a login name that isn't the name of their token.
func newShell(c *harness.Cluster, name string, capabilities ...string) shell {
	dir := harness.TempDir(c.T())
	c.Gangctl("slurm", "link", filepath.Join(dir, "bin"))
	path := "PATH=" + filepath.Join(dir, "bin") + ":" + os.Getenv("PATH")
	return shell{c.User(name, capabilities...).WithEnv(path, "USER=login-"+name, "CARAVAN_ADDR="+c.Controller().Address), dir}
}

func (s shell) try(format string, args ...any) harness.Result {
	cmd := s.Command("bash", "-ec", fmt.Sprintf(format, args...))
	cmd.Dir = s.dir
	return s.Try(cmd)
}

func (s shell) run(format string, args ...any) string {
	s.T().Helper()
	result := s.try(format, args...)
	require.Zero(s.T(), result.Code, "%s\n%s", fmt.Sprintf(format, args...), result.Stderr)
	return strings.TrimSuffix(result.Stdout, "\n")
}

func (s shell) submit(options string) string {
	s.T().Helper()
	return s.run("sbatch --parsable --mem=100 %s", options)
}

// await waits until a command prints something, in which @ stands for a job's number, as it does in the command.
func (s shell) await(job, command, want string) {
	s.T().Helper()
	command, want = strings.ReplaceAll(command, "@", job), strings.ReplaceAll(want, "@", job)
	s.Poll(command, func() error {
		if result := s.try("%s", command); strings.TrimSuffix(result.Stdout, "\n") != want {
			return fmt.Errorf("got\n%s%swant\n%s", result.Stdout, result.Stderr, want)
		}
		return nil
	})
}

// is checks at once what await waits for.
func (s shell) is(job, command, want string) {
	s.T().Helper()
	assert.Equal(s.T(), strings.ReplaceAll(want, "@", job), s.run("%s", strings.ReplaceAll(command, "@", job)), command)
}

const queues = `
queue "default" {}
queue "short" { default_walltime = "10m" }
queue "capped" { max_walltime = "1h" }
`

func TestQueries(t *testing.T) {
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(2, 1), ACL: true, Controller: harness.ControllerSpec{Config: queues}})
	// This leaves numbers from 201 on, of which none begins with another. Nomad 1.9.6 to 1.11.2 never collects a job 1 that ends while 10 waits.
	first := newShell(c, "first")
	first.run("scancel %s", first.submit("--hold --array=1-199 --wrap true"))
	first.await("", "squeue -h", "")
	c.Together(map[string]harness.Subtest{
		"jobs that wait":      testWaiting,
		"a queue's walltime":  testDefaultWalltime,
		"whose jobs":          testOwners,
		"a job that runs":     testRunning,
		"an array":            testArray,
		"tasks run in turn":   testManyTasks,
		"inside a job":        testInside,
		"jobs of other kinds": testOtherJobs,
	})
	if !t.Failed() {
		c.Run("a reservation", testReservation)
		c.Run("after Nomad has collected the jobs", testCollected)
	}
}

func testWaiting(t *testing.T, c *harness.Cluster) {
	s := newShell(c, "wanda")
	held := s.submit("-H -t 10 --wrap true")
	s.is(held, "sacct -nP -j @ -o JobID,State,NodeList", "@|PENDING|None assigned")
	later, after := s.submit("--begin=now+1hour --wrap true"), s.submit("-d afterok:"+held+" --wrap true")
	s.await(held, `squeue -h --me -S i -o "%T %r %E"`, "PENDING JobHeldUser (null)\nPENDING BeginTime (null)\nPENDING Dependency afterok:@(unfulfilled)")

	s.run("scontrol update JobId=%s TimeLimit+=5 Nice=200 Name=renamed", held)
	s.run("scontrol update JobId=%s Comment=note", held)
	s.is(held, `squeue -h -n renamed -o "%i %l %y %k"`, "@ 15:00 200 note")
	assert.Regexp(t, `Name += renamed`, s.Gangctl("status", held))

	s.run("scontrol hold %s; scontrol update JobId=%[1]s StartTime=now", later)
	s.is(later, "squeue -h -j @ -o %r", "JobHeldUser")
	s.run("scontrol release %s; scancel %s", later, held)
	s.await(later, "sacct -XnP -j @ -o State", "COMPLETED")
	s.await(after, `squeue -h -t all -j @ -o "%T %r"`, "CANCELLED DependencyNeverSatisfied")
	s.is(held, "squeue -h --me", "")
	assert.Equal(t, "Job has already finished for job "+held+"\n", s.try("scontrol release %s", held).Stderr)
}

func testDefaultWalltime(t *testing.T, c *harness.Cluster) {
	s := newShell(c, "dora")
	result := s.try("sbatch --parsable -A short -t UNLIMITED --hold --array=1-2 --wrap true")
	assert.Contains(t, result.Stderr, `--time=UNLIMITED: the queue "short" gives every job a limit, so this one has 10m0s`)
	job := strings.TrimSpace(result.Stdout)
	s.is(job, "squeue -h -j @ -o %l; scontrol release @", "10:00")
	s.await(job, "sacct -XnP -j @ -o State,Timelimit", "COMPLETED|00:10:00\nCOMPLETED|00:10:00")

	for _, options := range []string{"", "--test-only", "--array=1-2"} {
		refused := s.try("sbatch -A capped -t 2:00:00 %s --wrap true", options)
		assert.NotZero(t, refused.Code, options)
		assert.Contains(t, refused.Stderr, "Requested time limit is invalid", options)
	}
}

func testOwners(t *testing.T, c *harness.Cluster) {
	c.Nomad("namespace", "apply", "secret")
	olga, otto, sam := newShell(c, "olga"), newShell(c, "otto"), newShell(c.In("secret"), "sam")
	hers, his, hidden := olga.submit("-H -J twin --wrap true"), otto.submit("-H -J twin --wrap true"), sam.submit("-H -J twin --wrap true")
	olga.is(hers, `squeue -h -u $USER -o "%i %u"`, "@ olga")
	olga.is(his, `squeue -h -u otto -o %i`, "@")
	sam.is(hidden, `NOMAD_NAMESPACE= squeue -h -j @ -o %u`, "sam")
	olga.is(hidden, "sacct -n -j @; scancel @", "")
	assert.Equal(t, 1, olga.try("squeue -j %s", hidden).Code)

	olga.run("scancel -n twin")
	olga.is(his, "squeue -h -n twin -o %i", "@")
	sam.is(hidden, "squeue -h -n twin -o %i", "@")
	refused := newShell(c, "reader", "read-job").try("scancel %s", his)
	assert.Equal(t, 1, refused.Code)
	assert.Contains(t, refused.Stderr, "permission denied")
}

func testRunning(t *testing.T, c *harness.Cluster) {
	s := newShell(c, "rita")
	job := s.submit(`-N2 --gres=gpu:1 --wrap 'srun -N1 -r1 printenv GANG_SECRET_FILE >secret-file; echo started >>starts; exec sleep 600'`)
	s.await(job, `squeue -h -j @ -o "%T %D"; scontrol show hostnames $(squeue -h -j @ -o %N) | sort`, "RUNNING 2\nnode-1\nnode-2")
	result := s.try(`sinfo -h -O NodeList:' ',StateCompact:' ',Nodes:' ',GresUsed:`)
	assert.Regexp(t, `^n/a mix 2 gpu:\w+:1\(IDX:0\),shard:`, result.Stdout)
	assert.Contains(t, result.Stderr, "node read")
	assert.Equal(t, "node-[1-2]\n", c.Gangctl("slurm", "sinfo", "-ho", "%N"))

	assert.Equal(t, "Job is no longer pending execution for job "+job+"\n", s.try("scontrol hold %s", job).Stderr)
	s.await(job, "wc -l <starts", "1")
	// The secret with which steps start isn't the one that read-fs shows.
	assert.Regexp(t, `/secrets/slurm/gang-secret$`, s.run("cat secret-file"))
	s.run("scontrol requeuehold %s", job)
	s.await(job, "sacct -DXnP -j @ -o State", "REQUEUED\nPENDING")
	s.run("scontrol release %s", job)
	s.await(job, "wc -l <starts; squeue -h -j @ -O State:' ',RestartCnt:", "2\nRUNNING 1")
	s.run("scancel %s", job)
	s.await(job, "sacct -DnP -j @ -o JobID,State,ExitCode", "@|REQUEUED|0:0\n@.batch|CANCELLED|0:15\n@|CANCELLED|0:0\n@.batch|CANCELLED|0:15")
}

func testArray(t *testing.T, c *harness.Cluster) {
	s := newShell(c, "aria")
	job := s.submit(`--array=1-6%2 --wrap 'until [ -e go ]; do sleep 0.2; done; [ $SLURM_ARRAY_TASK_ID != 3 ] || exit 7'`)
	s.await(job, `squeue -h -j @ -o "%i %t %r"`, "@_[3-6%2] PD JobArrayTaskLimit\n@_1 R None\n@_2 R None")
	assert.Contains(t, s.TryGangctl("logs", job+"_2").Stderr, "write "+job+", with -rank 2")
	s.is(job, `squeue -h -j $((@+2)),$((@+4)) -o %i`, "@_4\n@_2")
	s.run("scontrol hold %s_6; scancel %[1]s_[4-5] $((%[1]s+1))", job)
	s.await(job, `squeue -h -j @ -o "%i %t %r"`, "@_[6%2] PD JobHeldUser\n@_2 R None\n@_3 R None")
	s.run("touch go; scontrol release %s", job)
	s.await(job, "sacct -XnP -j @ -o JobID,State,ExitCode", "@_1|CANCELLED|0:0\n@_2|COMPLETED|0:0\n@_3|FAILED|7:0\n@_6|COMPLETED|0:0\n@_[4-5%2]|CANCELLED|0:0")
}

// Members run these in turn, so only the history knows where most of them ran.
func testManyTasks(t *testing.T, c *harness.Cluster) {
	s := newShell(c, "mani")
	job := s.submit("--array=0-29%2 --wrap true")
	s.await(job, `sacct -XnP -j @ -o State,NodeList | grep -c 'COMPLETED|node-'`, "30")
	assert.Equal(t, s.run("seq $((%s+1)) $((%[1]s+30))", job), s.run("sacct -XnP -j %s -o JobIDRaw", job))
}

// The job has its workload identity, and no policy.
func testInside(_ *testing.T, c *harness.Cluster) {
	s := newShell(c, "ines")
	other := s.submit("-H --wrap true")
	job := s.submit(`-t 10 -o out --open-mode=append --wrap '
		if [ -z "$SLURM_RESTART_COUNT" ]; then
			scontrol update JobId=$SLURM_JOB_ID TimeLimit=20
			squeue -h -u $USER -o "%i %l"
			scontrol show job $SLURM_JOB_ID | grep -o "JobState=[A-Z]*"
			sacct -XnP -o JobID
			scancel ` + other + `
			scontrol requeue $SLURM_JOB_ID
		else
			scancel $SLURM_JOB_ID
		fi
		sleep 100'`)
	s.await(job, "sacct -XnP -j @ -o State,Restarts", "CANCELLED|1")
	s.is(job, "head -3 out", "@ 20:00\nJobState=RUNNING\n@")
	s.is(other, "squeue -h -j @ -o %T", "PENDING")
}

func testOtherJobs(_ *testing.T, c *harness.Cluster) {
	s := newShell(c, "cara")
	job := strings.TrimSpace(s.Gangctl("submit", "-name", "native", "-paused", "true"))
	s.is(job, "squeue -h --me", "")
	s.is(job, `squeue -h --me --all -o "%i %j %T"`, "@ native PENDING")
}

// It runs alone, since the other jobs have no time limit, and so couldn't start on a node that is about to be reserved.
func testReservation(t *testing.T, c *harness.Cluster) {
	s := newShell(c, "rene")
	c.Gangctl("reserve", "create", "later", "-nodes", "node-1", "-users", "rene", "-start", "+1h", "-duration", "2h")
	c.Gangctl("reserve", "create", "now", "-nodes", "node-2", "-users", "rene", "-duration", "2h")
	defer c.Gangctl("reserve", "delete", "now")
	defer c.Gangctl("reserve", "delete", "later")
	s.await(s.submit("--reservation=now --wrap true"), "sacct -XnP -j @ -o State,NodeList", "COMPLETED|node-2")
	early, late := s.submit("--reservation=later --wrap true"), s.submit("--reservation=later --begin=now+2hours --wrap true")
	s.await("", `squeue -h --me -S i -o "%r %v"`, "Reservation later\nBeginTime later")
	assert.Contains(t, newShell(c, "ralf").try("sbatch --reservation=now --wrap true").Stderr, "Access denied to requested reservation")
	s.run("scancel %s %s", early, late)
	s.await("", "squeue -h --me", "")
}

func testCollected(t *testing.T, c *harness.Cluster) {
	s := newShell(c, "root")
	const list = "sacct -anP -S now-1hour -s CD,F,CA -E now+1hour -o JobID,JobIDRaw,JobName,User,State,ExitCode,NodeList,Start,ReqMem,Timelimit,Comment"
	failed := s.submit("--wrap 'exit 3'")
	s.await(failed, "sacct -XnP -j @ -o State", "FAILED")
	mixed := s.submit(`--array=1-3 --wrap '[ $SLURM_ARRAY_TASK_ID != 2 ]'`)
	follower := s.submit("--hold --array=1-3 -d aftercorr:" + mixed + " --wrap true")
	s.await(mixed, "sacct -XnP -j @ -o State", "COMPLETED\nFAILED\nCOMPLETED")
	before := s.run(list)
	require.Contains(t, before, "|renamed|wanda|CANCELLED|")
	s.Eventually("Nomad to collect the jobs", func() bool {
		c.Nomad("system", "gc")
		return s.run("squeue -h -t CD,F,CA") == ""
	})
	s.await("", list, before)
	task := strings.Split(s.run("sacct -XnP -u aria -o JobID,JobIDRaw | grep _3"), "|")
	s.is(task[1], "sacct -XnP -j @ -o JobID,ExitCode", task[0]+"|7:0")

	// Dependencies still go by the single tasks of an array.
	s.run("scontrol release %s", follower)
	s.await(follower, "sacct -XnP -j @ -o State,Reason", "COMPLETED|None\nCANCELLED|DependencyNeverSatisfied\nCOMPLETED|None")
	s.await(s.submit(fmt.Sprintf("-d afterok:%s_1,afternotok:%[1]s_2,afterok:$((%[1]s+3)) --wrap true", mixed)), "sacct -XnP -j @ -o State", "COMPLETED")
	s.await(s.submit("-d afterok:"+mixed+"_2 --wrap true"), "sacct -XnP -j @ -o State", "CANCELLED")

	// This salloc outlasts the controller, and then waits in vain for one to confirm the job's end.
	ida := newShell(c, "ida", "list-jobs", "read-job", "submit-job", "alloc-exec", "alloc-node-exec")
	interactive := ida.Command("bash", "-c", `salloc --mem=100 -J alone sh -c 'echo $SLURM_JOB_ID >number; until [ -e leave ]; do sleep 0.1; done; exit 4'`)
	interactive.Dir = s.dir
	require.NoError(t, interactive.Start())
	s.await("", "wc -l <number", "1")
	harness.Stop(c.Controller())
	s.run("touch leave")
	require.ErrorContains(t, interactive.Wait(), "exit status 4")
	s.Cluster = s.WithEnv("CARAVAN_ADDR=" + c.AddController(harness.ControllerSpec{Config: queues + "history { enabled = false }"}).Address)
	s.await(s.run("cat number"), "sacct -XnP -j @ -o State,ExitCode", "FAILED|4:0")
	s.await(failed, "sacct -XnP -j @ -o State,ExitCode", "FAILED|3:0")
	result := s.try("sacct -XnP -u otto -o State")
	assert.Equal(t, "PENDING\n", result.Stdout)
	assert.Contains(t, result.Stderr, "keeps no history")
}
