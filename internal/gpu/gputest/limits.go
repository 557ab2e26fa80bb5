package gputest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Limit is a limit on GPU memory that a program has set through the stand-in.
type Limit struct {
	UUID, Cgroup         string
	SoftBytes, HardBytes uint64
}

// Limits returns all that have been set, oldest first.
func (s *StandIn) Limits() []Limit {
	lines, _ := os.ReadFile(filepath.Join(s.Dir, "limits")) // There is no file before the first.
	var limits []Limit
	for line := range strings.Lines(string(lines)) {
		var l Limit
		if _, err := fmt.Sscan(line, &l.UUID, &l.SoftBytes, &l.HardBytes, &l.Cgroup); err == nil {
			limits = append(limits, l)
		}
	}
	return limits
}
