package jobstep

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"caravan/gangctl/internal/member/jobstep/layout"
	"caravan/gangctl/internal/member/protocol"
)

// Server runs the tasks of a job's steps on one member.
type Server struct {
	member   *Member
	folder   Folder
	nodeName string

	mu sync.Mutex
	// leader is nil except on the first member, from when its script is about to start.
	leader *leader
	parts  map[*part]bool
	// closed refuses further tasks.
	closed bool
}

// NewServer returns a server that has no connections yet.
func NewServer(member *Member, folder Folder, nodeName string) *Server {
	return &Server{member: member, folder: folder, nodeName: nodeName, parts: map[*part]bool{}}
}

// Lead makes this the server that books the job's steps.
func (s *Server) Lead(allocation Allocation, entry Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leader = &leader{allocation: allocation, entry: entry, ledger: layout.NewLedger(allocation.Nodes), running: map[int]*booked{}}
}

// Listen answers this member's own processes, until the listener is closed.
func (s *Server) Listen() (io.Closer, error) {
	listener, err := s.folder.listen()
	if err != nil {
		return nil, fmt.Errorf("serve steps: %w", err)
	}
	go func() {
		for {
			switch conn, err := listener.Accept(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // Too many open files, say, which passes.
				time.Sleep(50 * time.Millisecond)
			default:
				go func() {
					defer conn.Close()
					s.Answer(conn)
				}()
			}
		}
	}()
	return listener, nil
}

// Answer serves one connection, which the caller then closes.
func (s *Server) Answer(conn io.ReadWriter) {
	client := newLink(conn)
	for {
		frame, err := client.receive()
		if err != nil {
			return
		}
		if err := s.answer(client, frame); err != nil {
			_ = client.Send(protocol.KindError, []byte(err.Error())) // The connection closes either way.
			return
		}
	}
}

func (s *Server) answer(client link, frame protocol.Frame) error {
	switch leader := s.currentLeader(); {
	case frame.Kind == kindName:
		return client.send(kindName, s.nodeName)
	case frame.Kind == kindLaunch:
		return s.launch(client, frame)
	case leader == nil:
		return errors.New("this is not the first node of a job that has started")
	case frame.Kind == kindDescribe:
		return client.send(kindDescribe, leader.allocation)
	case frame.Kind == kindEnter:
		return client.send(kindEnter, leader.entry)
	case frame.Kind == kindBook:
		return leader.serve(client, frame)
	}
	return fmt.Errorf("a message of kind %d is unknown here, so give all nodes the same gangctl", frame.Kind)
}

func (s *Server) currentLeader() *leader {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leader
}

// close refuses further steps, and returns the parts of those that run here.
func (s *Server) close() []*part {
	if leader := s.currentLeader(); leader != nil {
		leader.close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return slices.Collect(maps.Keys(s.parts))
}

// Stop tells the tasks on this member that the job is being stopped, as Slurm does. why ends the line that says so.
func (s *Server) Stop(why string) {
	// Without the file an srun that gets the signal too ends its tasks at once.
	_ = os.WriteFile(s.folder.Path(stoppingName), nil, 0o600)
	for _, p := range s.close() {
		p.signal(syscall.SIGCONT, syscall.SIGTERM)
		if p.launch.Tasks[0].ID == 0 {
			go Complain(p.client.Stream(protocol.KindStderr), "%s", Cancelled("STEP "+p.launch.Step, p.launch.Host, why))
		}
	}
}

// Kill ends the tasks on this member at once.
func (s *Server) Kill() {
	for _, p := range s.close() {
		p.signal(syscall.SIGKILL)
	}
}

// Busy reports whether a step runs on this member or, on the first, anywhere.
func (s *Server) Busy() bool {
	if leader := s.currentLeader(); leader != nil && len(leader.steps(AllSteps)) > 0 {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.parts) > 0
}

// AllSteps stands for every step of the job.
const AllSteps = -1

// SignalSteps sends a signal to the tasks of one step, or of AllSteps, on all members. It is for the first member.
func (s *Server) SignalSteps(step int, signal syscall.Signal) {
	for _, b := range s.currentLeader().steps(step) {
		select {
		case b.orders <- Order{signal}:
		default: // Its srun has been suspended for long.
		}
	}
}

// Cancelled returns Slurm's words for a job or a step that is being stopped now.
func Cancelled(what, host, why string) string {
	if why != "" {
		why = " DUE TO " + why
	}
	return fmt.Sprintf("*** %s ON %s CANCELLED AT %s%s ***", what, host, time.Now().Format("2006-01-02T15:04:05"), why)
}
