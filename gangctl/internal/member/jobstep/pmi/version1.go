package pmi

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
)

const maxName, maxKey, maxValue = 256, 64, 1024

// serve1 answers a task's next request, if all of it has come. That is a line of KEY=VALUE with spaces between.
func (s *Server) serve1(task int) (whole bool, err error) {
	c := &s.tasks[task]
	line, rest, whole := bytes.Cut(c.unread, []byte("\n"))
	if !whole {
		return false, nil
	}
	c.unread = rest
	// A value comes last, and may have spaces.
	head, value, _ := strings.Cut(string(line), " value=")
	fields := map[string]string{}
	for field := range strings.FieldsSeq(head) {
		key, value, _ := strings.Cut(field, "=")
		fields[key] = value
	}
	answer := func(format string, args ...any) {
		s.answers = append(s.answers, Answer{task, fmt.Appendf(nil, "cmd="+format+"\n", args...)})
	}
	switch fields["cmd"] {
	case "init":
		if c.version2 = fields["pmi_version"] == "2"; c.version2 {
			answer("response_to_init rc=0 pmi_version=2 pmi_subversion=0")
		} else {
			answer("response_to_init rc=0 pmi_version=1 pmi_subversion=1")
		}
	case "get_maxes":
		answer("maxes rc=0 kvsname_max=%d keylen_max=%d vallen_max=%d", maxName, maxKey, maxValue)
	case "get_appnum":
		answer("appnum rc=0 appnum=0")
	case "get_universe_size":
		answer("universe_size rc=0 size=%d", len(s.tasks))
	case "get_my_kvsname":
		answer("my_kvsname rc=0 kvsname=%s", s.name)
	case "put":
		s.table[fields["key"]] = value
		answer("put_result rc=0 msg=success")
	case "get":
		if value := s.table[fields["key"]]; value != "" {
			answer("get_result rc=0 msg=success value=%s", value)
		} else {
			answer("get_result rc=-1 msg=key_not_found value=unknown")
		}
	case "barrier_in":
		s.enterBarrier(Answer{task, []byte("cmd=barrier_out rc=0\n")})
	case "finalize":
		answer("finalize_ack rc=0")
	case "abort":
		return true, errAbort
	default:
		return true, unsupported(cmp.Or(fields["cmd"], fields["mcmd"], head))
	}
	return true, nil
}
