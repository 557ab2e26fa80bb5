// Package proc reads the process table.
package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// clockTick is USER_HZ, which is the same on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

// forkedFlag is the kernel's PF_FORKNOEXEC.
const forkedFlag = 0x40

// Process is one line of the process table.
type Process struct {
	PID, Parent, Session int
	// Started is in clock ticks since boot. With PID it names one process for a whole boot.
	Started uint64
	Zombie  bool
	// Forked marks a copy of its parent, which has not gone on to run another program.
	Forked bool
	// User and System include the children that the process has reaped.
	User, System time.Duration
	RSSBytes     uint64
}

// Read returns the process with the given ID.
func Read(pid int) (Process, error) { return ReadFrom("/proc", pid) }

// ReadFrom is Read for a process table that is mounted at dir.
func ReadFrom(dir string, pid int) (Process, error) {
	line, err := os.ReadFile(dir + "/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return Process{}, err
	}
	return parse(pid, line)
}

func parse(pid int, line []byte) (Process, error) {
	// A process chooses its own name, which may hold spaces and brackets.
	fields := strings.Fields(string(line[bytes.LastIndexByte(line, ')')+1:]))
	if len(fields) < 22 {
		return Process{}, fmt.Errorf("read process %d: short stat line", pid)
	}
	// The positions are those of proc_pid_stat(5).
	field := func(position int) uint64 {
		n, _ := strconv.ParseUint(fields[position-3], 10, 64)
		return n
	}
	return Process{
		PID: pid, Parent: int(field(4)), Session: int(field(6)), Started: field(22),
		Zombie:   fields[0] == "Z" && field(20) <= 1,
		Forked:   field(9)&forkedFlag != 0,
		User:     time.Duration(field(14)+field(16)) * clockTick,
		System:   time.Duration(field(15)+field(17)) * clockTick,
		RSSBytes: field(24) * uint64(os.Getpagesize()),
	}, nil
}

// BootID is different after each boot. It is empty where the kernel doesn't say.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
