// Package jobstep runs the steps of a Slurm job, for srun. Every member has a Server that starts tasks, and the first
// member's also books the job's CPUs, memory and GPUs for all steps.
//
// An srun keeps one connection to the first member for as long as it holds its booking, and one to each member for as
// long as its tasks there may run. It reaches its own member by a Unix socket, and the others by package peers.
package jobstep

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"syscall"

	"caravan/gangctl/internal/member/jobstep/layout"
	"caravan/gangctl/internal/member/protocol"
	"caravan/gangctl/internal/slurmjob"
)

// Messages are in gob, since users' text need not be UTF-8. Any request may be answered with protocol.KindError. A
// change that an older gangctl would misread needs a new kind.
const (
	// kindName is answered with the name of the member's node, kindDescribe with the Allocation, and kindEnter with an Entry.
	kindName = protocol.FirstExtensionKind + iota
	kindDescribe
	kindEnter
	// kindBook holds a layout.Request. It is answered with a grant, after a kindWaiting if there is no room yet. Orders
	// follow, until the client sends kindFree, which is answered with the same.
	kindBook
	kindWaiting
	kindOrder
	kindFree
	// kindLaunch holds a Launch. The member then sends the tasks' output and kindExits, until all have ended. It kills
	// them if the client leaves.
	kindLaunch
	kindExits
	kindSignal
	kindResize
	// kindInput holds bytes, or none at the end. It is answered with the same kind once all tasks have taken them.
	kindInput
	// kindPMI holds a task's number in four bytes, and then bytes from or for its PMI_FD.
	kindPMI
)

// inputWindow is how many kindInput may be without an answer.
const inputWindow = 64

// Allocation describes a running job.
type Allocation struct {
	// Facts are those of the batch script.
	Facts slurmjob.FileFacts
	// Hosts are the names in the job's host lists, and NodeNames are Nomad's. These three are by rank.
	Hosts, NodeNames []string
	Nodes            []slurmjob.Node
	// GPUType is the one that the job has asked for, or "".
	GPUType string
	// Variables are the SLURM_* that describe the job to all of its processes.
	Variables []string
}

// Entry is what a command needs to run as a part of the job.
type Entry struct {
	Env   []string
	Dir   string
	Umask int
}

type grant struct {
	Step      int
	Placement layout.Placement
}

// Order tells an srun to send its tasks a signal.
type Order struct{ Signal syscall.Signal }

// Launch describes a step's tasks on one member.
type Launch struct {
	// Step is its full ID, such as 12.0, and Host the member's name in host lists.
	Step, Host string
	Argv, Env  []string
	// Path is where to seek the program if Env has no PATH.
	Dir, Path string
	Limits    Limits
	Tasks     []Task
	// Shards is the step's part of the member's, if it has any.
	Shards int
	// LabelWidth is 0 for no labels.
	LabelWidth              int
	Append, Unbuffered, PMI bool
}

// Task is one process of a step.
type Task struct {
	ID int
	// Argv replaces the Launch's if it is set, and Env adds to the Launch's.
	Argv, Env []string
	// GPUs are positions among the member's.
	GPUs                  []int
	Stdin, Stdout, Stderr Stream
	// Terminal, if set, takes the place of the three streams.
	Terminal *Window
}

// Stream says where a task's input or output is: with srun, in a file that the member opens, or nowhere.
type Stream struct {
	Relayed bool
	Path    string
}

// Window is the size of a terminal.
type Window struct{ Rows, Columns int }

// Exit is how a task has ended. Code is 0 after a signal.
type Exit struct{ Task, Code, Signal int }

// Failed reports whether the task did anything but exit with 0.
func (e Exit) Failed() bool { return e.Code != 0 || e.Signal != 0 }

// link is one end of a connection.
type link struct {
	in io.Reader
	*protocol.Writer
}

func newLink(conn io.ReadWriter) link { return link{conn, protocol.NewWriter(conn)} }

func (l link) send(kind protocol.Kind, message any) error {
	var payload bytes.Buffer
	if err := gob.NewEncoder(&payload).Encode(message); err != nil {
		return err
	}
	return l.Send(kind, payload.Bytes())
}

func (l link) sendPMI(task int, data []byte) error {
	return l.Send(kindPMI, append(binary.BigEndian.AppendUint32(nil, uint32(task)), data...))
}

func splitPMI(payload []byte) (task int, data []byte) {
	if len(payload) < 4 {
		return -1, nil
	}
	return int(binary.BigEndian.Uint32(payload)), payload[4:]
}

// receive returns the next frame, or the error that it holds.
func (l link) receive() (protocol.Frame, error) {
	frame, err := protocol.Read(l.in)
	if err == nil && frame.Kind == protocol.KindError {
		err = errors.New(string(frame.Payload))
	}
	return frame, err
}

// ask sends a request that has no content, and reads the answer.
func (l link) ask(kind protocol.Kind, answer any) error {
	if err := l.Send(kind, nil); err != nil {
		return err
	}
	frame, err := l.receive()
	if err != nil {
		return err
	}
	return decode(frame, answer)
}

func decode(frame protocol.Frame, into any) error {
	if err := gob.NewDecoder(bytes.NewReader(frame.Payload)).Decode(into); err != nil {
		return fmt.Errorf("read a message of kind %d, so give all nodes the same gangctl: %w", frame.Kind, err)
	}
	return nil
}
