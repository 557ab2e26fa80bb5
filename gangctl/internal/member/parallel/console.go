package parallel

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

// console keeps the output of steps, warnings and the progress bar from mixing.
type console struct {
	out, err io.Writer
	terminal bool

	mu          sync.Mutex
	barOnScreen bool
}

func newConsole(out, err io.Writer) *console {
	return &console{out: out, err: err, terminal: isTerminal(err)}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// exclusively calls write while nothing else is printed, after erasing the progress bar.
func (c *console) exclusively(write func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.barOnScreen {
		fmt.Fprint(c.err, "\r\x1b[K")
		c.barOnScreen = false
	}
	return write()
}

func (c *console) warnf(format string, args ...any) {
	_ = c.exclusively(func() error { // A warning that can't be printed stops nothing.
		_, err := fmt.Fprintf(c.err, "gangctl parallel: "+format+"\n", args...)
		return err
	})
}

// progressInterval is the time between progress reports. It is long without a terminal, where each
// report stays as a line.
func (c *console) progressInterval() time.Duration {
	if c.terminal {
		return 200 * time.Millisecond
	}
	return 10 * time.Second
}

func (c *console) showProgress(line string, last bool) {
	_ = c.exclusively(func() error { // A progress line that can't be printed stops nothing.
		c.barOnScreen = c.terminal && !last
		if !c.barOnScreen {
			line += "\n"
		}
		_, err := io.WriteString(c.err, line)
		return err
	})
}

// progressLine formats the progress bar. This run has taken elapsed for the steps in t, and has
// skipped others that an earlier run did.
func progressLine(t stepCounts, skipped int64, elapsed time.Duration) string {
	const width = 24
	done, part := t.done+skipped, 1.0
	if t.total > 0 {
		part = min(float64(done)/float64(t.total), 1)
	}
	line := fmt.Sprintf("%3d%% [%-*s] %d/%d", int(part*100), width, strings.Repeat("#", int(part*width)), done, t.total)
	if t.failed > 0 {
		line += fmt.Sprintf(", %d failed", t.failed)
	}
	if t.done > 0 && done < t.total {
		left := time.Duration(float64(elapsed) / float64(t.done) * float64(t.total-done))
		line += fmt.Sprintf(", %s left", left.Round(time.Second))
	}
	return line
}
