package jobstep

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"caravan/gangctl/internal/member/protocol"
	"caravan/gangctl/internal/member/step"
)

// part is the tasks of one step on this member.
type part struct {
	launch Launch
	member *Member
	client link
	// files are those that tasks write to, by their paths.
	files map[string]*os.File
	tasks []*task

	// mu is held while the tasks start, so that no signal misses one.
	mu sync.Mutex
	// leaders are the process IDs of the tasks that run.
	leaders []int
}

// launch runs a step's tasks until they have ended and the client has left.
func (s *Server) launch(client link, frame protocol.Frame) error {
	p := &part{member: s.member, client: client, files: map[string]*os.File{}}
	if err := decode(frame, &p.launch); err != nil {
		return err
	}
	if len(p.launch.Tasks) == 0 {
		return errors.New("a step needs a task")
	}
	p.mu.Lock()
	if !s.admit(p) {
		p.mu.Unlock()
		return errEnding
	}
	exits := p.start()
	p.mu.Unlock()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		p.report(exits)
		for _, file := range p.files {
			_ = file.Close() // Nothing is buffered.
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.parts, p)
	}()
	err := p.obey()
	p.signal(syscall.SIGKILL)
	<-ended
	return err
}

func (s *Server) admit(p *part) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.parts[p] = true
	}
	return !s.closed
}

func (p *part) start() <-chan Exit {
	exits := make(chan Exit, len(p.launch.Tasks))
	dir, env := Settle(p.launch.Dir, p.member.Localize(p.launch.Env), p.client.Stream(protocol.KindStderr))
	for _, spec := range p.launch.Tasks {
		t := &task{Task: spec, part: p}
		p.tasks = append(p.tasks, t)
		process, failure := t.start(dir, env)
		if process != nil {
			p.leaders = append(p.leaders, process.Pid)
		}
		go func() { exits <- t.wait(process, failure) }()
	}
	return exits
}

// forget ends what a task that has ended has left in its process group.
func (p *part) forget(leader int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = syscall.Kill(-leader, syscall.SIGKILL) // Usually nothing is left.
	p.leaders = slices.DeleteFunc(p.leaders, func(pid int) bool { return pid == leader })
}

func (p *part) signal(signals ...syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	step.SignalFamilies(p.leaders, signals...)
}

// report tells the client of the tasks' ends. Those that end together go in one message, for which srun prints one line.
func (p *part) report(exits <-chan Exit) {
	const together = 50 * time.Millisecond
	for left := len(p.tasks); left > 0; {
		batch := []Exit{<-exits}
		for late := time.After(together); late != nil && len(batch) < left; {
			select {
			case exit := <-exits:
				batch = append(batch, exit)
			case <-late:
				late = nil
			}
		}
		left -= len(batch)
		_ = p.client.send(kindExits, batch) // obey notices a client that has left.
	}
}

// obey does what the client asks, until it leaves. Nothing here waits for a task, so a signal always gets through.
func (p *part) obey() error {
	defer func() {
		for _, t := range p.tasks {
			t.endInput()
		}
	}()
	for {
		frame, err := p.client.receive()
		switch {
		case err != nil:
		case frame.Kind == kindSignal:
			var order Order
			if err = decode(frame, &order); err == nil {
				p.signal(order.Signal)
			}
		case frame.Kind == kindResize:
			var size Window
			if err = decode(frame, &size); err == nil && p.tasks[0].terminal != nil {
				resize(p.tasks[0].terminal, size)
			}
		case frame.Kind == kindInput:
			p.feed(frame.Payload)
		case frame.Kind == kindPMI:
			id, data := splitPMI(frame.Payload)
			if i := slices.IndexFunc(p.tasks, func(t *task) bool { return t.ID == id }); i >= 0 && p.tasks[i].pmi != nil {
				_, _ = p.tasks[i].pmi.Write(data) // The task may have ended.
			}
		}
		if err != nil {
			return err
		}
	}
}

// feed queues standard input for the tasks that read it from srun.
func (p *part) feed(data []byte) {
	var takers atomic.Int32
	takers.Store(1)
	taken := func() {
		if takers.Add(-1) == 0 {
			go func() { _ = p.client.Send(kindInput, nil) }() // obey notices a client that has left.
		}
	}
	defer taken()
	for _, t := range p.tasks {
		if len(data) == 0 {
			t.endInput()
		} else if t.input != nil {
			takers.Add(1)
			t.input <- chunk{data, taken}
		}
	}
}
