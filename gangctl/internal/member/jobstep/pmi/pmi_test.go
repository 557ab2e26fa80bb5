package pmi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// send gives the server a text byte by byte, and returns the answers as "TASK>TEXT".
func send(t *testing.T, s *Server, task int, text string) (all string) {
	for _, b := range []byte(text) {
		answers, err := s.Receive(task, []byte{b})
		require.NoError(t, err)
		for _, answer := range answers {
			all += fmt.Sprintf("%d>%s", answer.Task, answer.Data)
		}
	}
	return all
}

func TestVersion1SharesKeysAcrossABarrier(t *testing.T) {
	s := NewServer("7.0", []int{0, 0, 1})
	assert.Equal(t, "0>cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n", send(t, s, 0, "cmd=init pmi_version=1 pmi_subversion=1\n"))
	assert.Equal(t, "0>cmd=put_result rc=0 msg=success\n", send(t, s, 0, "cmd=put kvsname=7.0 key=card value=a=b c\ncmd=barrier_in\n"))
	assert.Empty(t, send(t, s, 1, "cmd=barrier_in\n"))
	assert.Equal(t, 3, strings.Count(send(t, s, 2, "cmd=barrier_in\n"), "cmd=barrier_out"))
	assert.Equal(t, "2>cmd=get_result rc=0 msg=success value=a=b c\n", send(t, s, 2, "cmd=get kvsname=7.0 key=card\n"))
	assert.Contains(t, send(t, s, 2, "cmd=get kvsname=7.0 key=other\n"), "rc=-1")
	assert.Contains(t, send(t, s, 2, "cmd=get kvsname=7.0 key=PMI_process_mapping\n"), "value=(vector,(0,1,2),(1,1,1))\n")
}

func TestVersion2HoldsATaskUntilItsNodeHasAKey(t *testing.T) {
	framed := func(text string) string { return fmt.Sprintf("%-6d%s", len(text), text) }
	s := NewServer("7.0", []int{0, 0, 1})
	for task := range 3 {
		assert.Contains(t, send(t, s, task, "cmd=init pmi_version=2 pmi_subversion=0\n"), "pmi_version=2")
	}
	assert.Contains(t, send(t, s, 1, framed("cmd=fullinit;pmirank=1;threaded=FALSE;")), "rank=1;size=3;")
	assert.Empty(t, send(t, s, 1, framed("cmd=info-getnodeattr;key=shm;wait=TRUE;")))
	assert.Equal(t, "0>"+framed("cmd=info-putnodeattr-response;rc=0;")+"1>"+framed("cmd=info-getnodeattr-response;found=TRUE;value=a;;b;rc=0;"),
		send(t, s, 0, framed("cmd=info-putnodeattr;key=shm;value=a;;b;")))
	assert.Contains(t, send(t, s, 2, framed("cmd=info-getnodeattr;key=shm;wait=FALSE;")), "found=FALSE")
}

func TestWhatCannotBeServedEndsTheStep(t *testing.T) {
	for text, cause := range map[string]string{
		"cmd=abort exitcode=3\n": "aborted", "mcmd=spawn\n": `"spawn"`, strings.Repeat("x", maxRequest+1): "no request",
		"cmd=init pmi_version=2\n-5    ": "no request",
	} {
		_, err := NewServer("7.0", []int{0}).Receive(0, []byte(text))
		assert.ErrorContains(t, err, cause)
	}
}

func TestMappingsJoinNodesThatAreAlike(t *testing.T) {
	assert.Equal(t, "(vector,(0,3,2))", mapping([]int{0, 0, 1, 1, 2, 2}))
	assert.Equal(t, "(vector,(0,2,1),(0,2,1))", mapping([]int{0, 1, 0, 1}))
}
