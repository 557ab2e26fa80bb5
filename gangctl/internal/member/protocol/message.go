package protocol

import (
	"errors"
	"fmt"
	"time"

	"caravan/gangctl/internal/member/step"
)

// Kind says what a frame holds.
type Kind byte

// A connection carries one request at a time. KindRun and KindAwait follow a KindOpen, and any
// request may be answered with KindError. To end a running step, the client closes its half.
const (
	// KindOpen holds an Open, and is answered with KindCapacity.
	KindOpen Kind = 1
	// KindRun holds a Run. It is answered with KindFull, or with output and then KindResult.
	KindRun Kind = 2
	// KindAwait is answered with KindOK when a step would fit.
	KindAwait Kind = 3
	// KindRelease holds a Release, and is answered with KindOK.
	KindRelease Kind = 4
	// KindJoin holds the gate.Peer of an added member, and is answered with KindOK when the server stops.
	KindJoin Kind = 5
	// KindWatch holds the HOST:PORT of each member that the client knows, and is answered with
	// KindPeer when another member has joined.
	KindWatch Kind = 6

	KindOK       Kind = 16
	KindError    Kind = 17 // Text.
	KindCapacity Kind = 18 // A step.Capacity.
	KindFull     Kind = 19
	KindStdout   Kind = 20 // Bytes.
	KindStderr   Kind = 21 // Bytes.
	KindResult   Kind = 22 // A step.Result.
	KindPeer     Kind = 23 // A gate.Peer.
	// KindCheckpoint takes the place of KindResult for step.ErrCheckpoint. Only a Resumable step gets it.
	KindCheckpoint Kind = 24

	// FirstExtensionKind and those above it belong to the steps of Slurm's srun. A connection that begins with one of
	// them follows the rules of package jobstep.
	FirstExtensionKind Kind = 64
)

// Open describes all steps of a connection. Users' text travels as bytes, since it need not be UTF-8.
type Open struct {
	Need step.Need `json:"need"`
	Env  [][]byte  `json:"env"`
	Dir  []byte    `json:"dir"`
	// Folders are the client's task and allocation folders. The server replaces them with its own in
	// Env and Dir.
	Folders [2]string `json:"folders"`
}

// Check returns an error for values that no real client sends.
func (o Open) Check() error {
	const most = 1 << 30
	if o.Need.Milli < 0 || o.Need.CPUs < 0 || o.Need.Milli > most || o.Need.CPUs > most {
		return fmt.Errorf("a step can't book %d milli and %d cores", o.Need.Milli, o.Need.CPUs)
	}
	if len(o.Dir) == 0 || o.Dir[0] != '/' {
		return errors.New("a step's folder must be an absolute path")
	}
	return nil
}

// Run asks for one step. Its fields are those of step.Spec.
type Run struct {
	Command   []byte        `json:"command"`
	Seq       int64         `json:"seq"`
	Slot      int           `json:"slot"`
	Timeout   time.Duration `json:"timeout"`
	Resumable bool          `json:"resumable,omitempty"`
}

// Release tells a member that one run of gangctl parallel is over.
type Release struct {
	// Final says that no other will follow.
	Final bool `json:"final"`
}
