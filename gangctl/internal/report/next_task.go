package report

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// RouteNextTask is POSTed a TaskDone by a member of an array with gang_reuse_members, with its workload identity, and
// answers with a NextTask. The answer is stored before it is given, and a repeated request gets the same one.
//
// The member's exit code counts for the last task that it was given. So a member whose request may have arrived and
// that has had no answer, must exit with jobspec.UnansweredCode.
const RouteNextTask = "/v1/member/next-task"

// TaskDone says that a task has succeeded. One that fails ends its member, whose exit code then tells.
type TaskDone struct {
	Index int           `json:"index"`
	Took  time.Duration `json:"took_ns"`
	// Crowded says that processes wait for a CPU on the member's machine.
	Crowded bool `json:"crowded,omitempty"`
}

// NextTask is a task for a member to run, unless Stop tells it to exit with 0.
type NextTask struct {
	Stop  bool `json:"stop,omitempty"`
	Index int  `json:"index"`
	// AllocIndex is the task's NOMAD_ALLOC_INDEX.
	AllocIndex int `json:"alloc_index"`
}

// TaskMarkStart is the first byte of a TaskMark, and ASCII's record separator. LongestTaskMark bounds its length.
const (
	TaskMarkStart   = '\x1e'
	LongestTaskMark = 32
)

// TaskMark is what such a member writes to both of its outputs before each task, so that readers can tell them apart.
func TaskMark(index int) string { return fmt.Sprintf("%cgangctl: task %d\n", TaskMarkStart, index) }

var taskMark = regexp.MustCompile("\x1egangctl: task ([0-9]{1,9})\n")

// CutTaskMark cuts output at its first TaskMark. Without one, all of it is before.
func CutTaskMark(output []byte) (before []byte, index int, after []byte, found bool) {
	at := taskMark.FindSubmatchIndex(output)
	if at == nil {
		return output, 0, nil, false
	}
	index, _ = strconv.Atoi(string(output[at[2]:at[3]])) // The pattern allows only digits.
	return output[:at[0]], index, output[at[1]:], true
}

// OutputOfTask returns what lies between the last TaskMark of an index and the next mark.
func OutputOfTask(output []byte, index int) (own []byte, found bool) {
	mark := []byte(TaskMark(index))
	at := bytes.LastIndex(output, mark)
	if at < 0 {
		return nil, false
	}
	own, _, _, _ = CutTaskMark(output[at+len(mark):])
	return own, true
}

// LastTaskOutput returns what follows the last TaskMark of some output, or all of it if it has none.
func LastTaskOutput(output []byte) []byte {
	for {
		_, _, after, found := CutTaskMark(output)
		if !found {
			return output
		}
		output = after
	}
}
