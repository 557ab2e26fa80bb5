// Package batch is the command of each member of a Slurm job. The first member runs the script, and all serve its steps.
package batch

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/member/peers"
	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/gate"
)

// Controller is what a member asks about its own job.
type Controller interface {
	// Key returns the key to the job's slurmjob.Private. It keeps trying through a failover.
	Key(ctx context.Context) ([]byte, error)
	Status(ctx context.Context) (Status, error)
}

// Status is what can change while a job runs.
type Status struct {
	// Deadline is the end of the time limit, and zero if there is none.
	Deadline time.Time
	// Displaced says that the controller is stopping the job for another cause than its end, and Preempted that it does so
	// for another job.
	Displaced, Preempted bool
}

// Options say where a member runs.
type Options struct {
	// Env is the task's.
	Env        step.Env
	Controller Controller
	// Commands are the names under which gangctl is one of Slurm's commands.
	Commands       []string
	Stdout, Stderr *os.File
}

// supervisor is one member of one job, or of one task of an array.
type supervisor struct {
	Options
	job   *slurmjob.Job
	began time.Time
	// facts lack the node until the job's hosts have been named. indexes are those of the whole array, if any.
	facts   slurmjob.FileFacts
	indexes []int

	folder jobstep.Folder
	member *jobstep.Member
	steps  *jobstep.Server
	// gang is nil for a job of one node.
	gang    *peers.Gang
	key     []byte
	signals chan os.Signal
}

// Run returns how the member is to end: on the first as the script has. The end of ctx is the order to stop the job.
// Run takes this process's signals and umask for its own.
func Run(ctx context.Context, o Options) (step.Result, error) {
	s := &supervisor{Options: o, began: time.Now(), folder: jobstep.FolderOf(o.Env), signals: make(chan os.Signal, 16)}
	signal.Notify(s.signals, slices.DeleteFunc(step.RelayedSignals(), func(s os.Signal) bool { return s == syscall.SIGTERM || s == syscall.SIGINT })...)
	rank := jobstep.RankOf(o.Env)
	if err := s.prepare(ctx, rank); err != nil {
		return step.Result{}, err
	}
	if len(s.job.Nodes) == 1 {
		return s.lead(ctx)
	}
	gang, err := peers.Load(s.Env)
	if err != nil {
		return step.Result{}, err
	}
	if s.gang = gang; len(gang.All) != len(s.job.Nodes) {
		return step.Result{}, fmt.Errorf("the job was submitted for %d nodes, and has %d members", len(s.job.Nodes), len(gang.All))
	}
	// Steps go on while the job is being stopped.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	server, err := gang.ServeWith(serving, s.steps.Answer)
	if err != nil {
		return step.Result{}, err
	}
	if rank == 0 {
		return s.lead(ctx)
	}
	result, err := s.follow(ctx, server.Stopped())
	// The clients get a moment to read their last answers.
	const lastAnswers = 2 * time.Second
	server.Stop()
	defer time.AfterFunc(lastAnswers, stopServing).Stop()
	if errServer := server.Wait(); errServer != nil {
		return result, errServer
	}
	return result, err
}

func (s *supervisor) prepare(ctx context.Context, rank int) (err error) {
	if s.job, err = jobOf(s.Env); err != nil {
		return err
	}
	if rank >= len(s.job.Nodes) {
		return fmt.Errorf("the job was submitted for %d nodes, and this is member %d", len(s.job.Nodes), rank)
	}
	s.facts = slurmjob.FileFacts{JobID: s.job.ID, ArrayID: s.job.ID, Index: slurmjob.NoIndex, Name: s.Env.Get("NOMAD_JOB_NAME"), Step: "batch"}
	if s.job.Array != nil {
		if s.indexes, err = jobspec.ParseIndexes(s.job.Array.Indexes); err != nil {
			return fmt.Errorf("read the array's indexes: %w", err)
		}
		index, err := strconv.Atoi(s.Env.Get(gate.EnvIndex))
		place := slices.Index(s.indexes, index)
		if err != nil || place < 0 {
			return fmt.Errorf("%s is %q, which is no index of the array", gate.EnvIndex, s.Env.Get(gate.EnvIndex))
		}
		s.facts.JobID, s.facts.Index = s.job.TaskID(place), int64(index)
	}
	if err := s.folder.Prepare(); err != nil {
		return fmt.Errorf("make a folder for the script: %w", err)
	}
	if len(s.job.Nodes) > 1 {
		if err := s.hideGangSecret(ctx); err != nil {
			return err
		}
	}
	if s.member, err = jobstep.NewMember(s.Env, s.facts.JobID, s.job.Nodes[rank], s.Commands); err != nil {
		return err
	}
	s.steps = jobstep.NewServer(s.member, s.folder, s.Env.Get(slurmjob.EnvNodeName))
	syscall.Umask(s.job.Umask)
	return nil
}

func jobOf(env step.Env) (*slurmjob.Job, error) {
	if env.Get(slurmjob.EnvJob) == "" {
		return nil, fmt.Errorf("this command runs inside a job of sbatch, salloc or srun, and %s is not set", slurmjob.EnvJob)
	}
	return slurmjob.Decode(env.Get(slurmjob.EnvJob))
}

// follow serves steps until the first member has released this one, or the job is stopped.
func (s *supervisor) follow(ctx context.Context, released <-chan struct{}) (step.Result, error) {
	listener, err := s.steps.Listen()
	if err != nil {
		return step.Result{}, err
	}
	defer listener.Close()
	defer s.steps.Kill()
	select {
	case <-released:
		return step.Result{}, nil
	case <-ctx.Done():
		s.steps.Stop("")
		awaitEnd(killWait, s.steps.Busy)
		return step.Result{Signal: int(syscall.SIGTERM)}, nil
	}
}

// killWait is how long processes may take to end after SIGTERM. It is within the task's kill_timeout.
const killWait = 28 * time.Second

// awaitEnd waits until busy is false, for at most limit.
func awaitEnd(limit time.Duration, busy func() bool) {
	for deadline := time.Now().Add(limit); busy() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

// say prints a line of the member's own, which gangctl logs shows.
func say(to io.Writer, format string, args ...any) { fmt.Fprintf(to, "gangctl: "+format+"\n", args...) }
