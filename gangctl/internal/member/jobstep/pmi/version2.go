package pmi

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A message of version 2 is its length in six characters, and then KEY=VALUE; pairs, in which a semicolon is doubled.
const lengthSize = 6

var pair = regexp.MustCompile(`([^=;]+)=((?:;;|[^;])*);`)

// serve2 answers a task's next request, if all of it has come.
func (s *Server) serve2(task int) (whole bool, err error) {
	c := &s.tasks[task]
	if len(c.unread) < lengthSize {
		return false, nil
	}
	length, err := strconv.Atoi(strings.TrimSpace(string(c.unread[:lengthSize])))
	if err != nil || length < 0 {
		return false, errors.New("it has written something to PMI_FD that is no request")
	}
	if len(c.unread) < lengthSize+length {
		return false, nil
	}
	fields := map[string]string{}
	for _, match := range pair.FindAllStringSubmatch(string(c.unread[lengthSize:][:length]), -1) {
		fields[match[1]] = match[2]
	}
	c.unread = c.unread[lengthSize+length:]
	return true, s.answer2(task, fields)
}

// answer2 keeps values as they travel, with their semicolons doubled.
func (s *Server) answer2(task int, fields map[string]string) error {
	const threadKey = "thrid" //nolint:misspell // The protocol calls it so.
	response := func(pairs string) Answer {
		if thread := fields[threadKey]; thread != "" {
			pairs = threadKey + "=" + thread + ";" + pairs
		}
		text := "cmd=" + fields["cmd"] + "-response;" + pairs + "rc=0;"
		return Answer{task, fmt.Appendf(nil, "%-*d%s", lengthSize, len(text), text)}
	}
	answer := func(pairs string) { s.answers = append(s.answers, response(pairs)) }
	answerValue := func(value string) {
		if value == "" {
			answer("found=FALSE;")
		} else {
			answer("found=TRUE;value=" + value + ";")
		}
	}
	onNode := nodeKey{s.tasks[task].node, fields["key"]}
	switch fields["cmd"] {
	case "fullinit":
		answer(fmt.Sprintf("pmi-version=2;pmi-subversion=0;rank=%d;size=%d;appnum=0;debugged=FALSE;pmiverbose=FALSE;", task, len(s.tasks)))
	case "job-getid":
		answer("jobid=" + s.name + ";")
	case "kvs-put":
		s.table[fields["key"]] = fields["value"]
		answer("")
	case "kvs-fence":
		s.enterBarrier(response(""))
	case "kvs-get", "info-getjobattr":
		if fields["key"] == "universeSize" {
			answerValue(strconv.Itoa(len(s.tasks)))
		} else {
			answerValue(s.table[fields["key"]])
		}
	case "info-putnodeattr":
		s.nodeTable[onNode] = fields["value"]
		answer("")
		for _, waiter := range s.nodeWaiters[onNode] {
			waiter(fields["value"])
		}
		delete(s.nodeWaiters, onNode)
	case "info-getnodeattr":
		if value, found := s.nodeTable[onNode]; found || !strings.EqualFold(fields["wait"], "true") {
			answerValue(value)
		} else {
			s.nodeWaiters[onNode] = append(s.nodeWaiters[onNode], answerValue)
		}
	case "finalize":
		answer("")
	case "abort":
		return errAbort
	default:
		return unsupported(fields["cmd"])
	}
	return nil
}
