package gate

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	// MessageSignal goes before a text, in what Nomad takes for the name of a signal. The driver leaves the text in the
	// allocation's shared folder, and then sends the task's command MessageBell.
	MessageSignal = "caravan:message:"
	// MessageBell does nothing to a program that doesn't expect it.
	MessageBell = syscall.SIGWINCH
	// MaxMessage is the most bytes that a text may have.
	MaxMessage = 1024

	messagePrefix = Dir + "/message-"
)

// LeaveMessage writes a text for Messages to find.
func LeaveMessage(sharedDir, text string, now time.Time) error {
	if len(text) > MaxMessage {
		return fmt.Errorf("a message has %d bytes, and the limit is %d", len(text), MaxMessage)
	}
	name := messageName(now)
	if err := write(sharedDir, map[string][]byte{name: []byte(text)}, name); err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	return nil
}

func messageName(at time.Time) string { return fmt.Sprintf("%s%020d", messagePrefix, at.UnixNano()) }

// Inbox reads the messages for one allocation.
type Inbox struct{ sharedDir, last string }

// NewInbox returns one for the messages that are left after a time.
func NewInbox(sharedDir string, since time.Time) *Inbox {
	return &Inbox{sharedDir, messageName(since)}
}

// Messages returns those that it has not returned before, oldest first.
func (in *Inbox) Messages() (texts []string) {
	entries, _ := os.ReadDir(filepath.Join(in.sharedDir, Dir)) // Without the folder there are none.
	for _, entry := range entries {
		name := Dir + "/" + entry.Name()
		if len(name) != len(in.last) || name[:len(messagePrefix)] != messagePrefix || name <= in.last {
			continue
		}
		if text, err := os.ReadFile(filepath.Join(in.sharedDir, name)); err == nil {
			texts, in.last = append(texts, string(text)), name
		}
	}
	return texts
}
