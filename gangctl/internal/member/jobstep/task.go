package jobstep

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
	"time"

	"caravan/gangctl/internal/member/protocol"
	"caravan/gangctl/internal/member/step"
)

// task is one process of a step, with its streams.
type task struct {
	Task
	part *part

	// input is nil unless srun has more standard input for the task.
	input chan chunk
	// terminal and pmi are our ends of those, if the task has them.
	terminal, pmi *os.File
	pipes         []*step.Pipe
	lines         []*lineWriter
	// theirs are closed once the process has them, and ours when it has ended.
	theirs, ours []*os.File
}

// chunk is standard input. taken is called once the task has it, or will never take it.
type chunk struct {
	data  []byte
	taken func()
}

// start returns the process, or else the task's exit code.
func (t *task) start(dir string, env step.Env) (process *os.Process, failure int) {
	launch := &t.part.launch
	defer func() { closeAll(t.theirs) }()
	files, err := t.openStreams()
	if err == nil && launch.PMI {
		var socket *os.File
		socket, err = t.openPMI()
		files, env = append(files, socket), env.With(fmt.Sprint("PMI_FD=", len(files)))
	}
	if err != nil {
		Complain(t.part.client.Stream(protocol.KindStderr), "task %d on %s: %v", t.ID, launch.Host, err)
		return nil, 1
	}
	command := Command{Argv: launch.Argv, Dir: dir, Limits: launch.Limits, Files: files, Terminal: t.Terminal != nil}
	if t.Argv != nil {
		command.Argv = t.Argv
	}
	command.Env = env.With(append(t.part.member.gpuVariables(t.GPUs, launch.Shards, env), t.Env...)...)
	return command.Start(env.Get("PATH")+":"+cmp.Or(launch.Path, "/bin"), files[2])
}

// wait returns once the task has ended and all its output has been passed on.
func (t *task) wait(process *os.Process, failure int) Exit {
	// A filter such as tee that the task has left behind gets this long to pass on the rest.
	const lingering = 200 * time.Millisecond
	exit, leader := Exit{Task: t.ID, Code: failure}, 0
	if process != nil {
		leader, exit.Code = process.Pid, 1
		if state, err := process.Wait(); err == nil {
			exit.Code, exit.Signal = step.ExitOf(state)
		}
	}
	var err error
	for _, pipe := range t.pipes {
		err = cmp.Or(err, pipe.Finish(lingering))
	}
	for _, lines := range t.lines {
		err = cmp.Or(err, lines.finish())
	}
	if err != nil {
		Complain(t.part.client.Stream(protocol.KindStderr), "output of task %d is lost: %v", t.ID, err)
	}
	if leader != 0 {
		t.part.forget(leader)
	}
	closeAll(t.ours)
	return exit
}

// relayInput has srun's standard input written to a file. With closes, the file is closed at its end.
func (t *task) relayInput(to *os.File, closes bool) {
	input := make(chan chunk, inputWindow)
	t.input = input
	go func() {
		for c := range input {
			_, _ = to.Write(c.data) // A task need not read all its input.
			c.taken()
		}
		if closes {
			_ = to.Close() // Nothing is buffered.
		}
	}()
}

func (t *task) endInput() {
	if t.input != nil {
		close(t.input)
		t.input = nil
	}
}

// openPMI returns the task's end of a socket whose other end is relayed to srun.
func (t *task) openPMI() (*os.File, error) {
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
		err = syscall.SetNonblock(pair[0], true)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, fmt.Errorf("make a socket for PMI: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "pmi"), os.NewFile(uintptr(pair[1]), "pmi")
	t.pmi, t.theirs = ours, append(t.theirs, theirs)
	t.pipes = append(t.pipes, step.PipeOf(ours, theirs, pmiWriter{t}))
	return theirs, nil
}

type pmiWriter struct{ *task }

func (w pmiWriter) Write(data []byte) (int, error) {
	return len(data), w.part.client.sendPMI(w.ID, data)
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close() // Nothing is buffered, and some are closed already.
	}
}
