package slurmjob

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseTimeLimit(t *testing.T) {
	for text, want := range map[string]string{
		"30": "30m", "0": "0s", "UNLIMITED": "0s", "infinite": "0s", "1:30": "2m", "0:01": "1m", "90:00": "90m", "4:00:00": "4h",
		"100:00:00": "100h", "2-0": "48h", "1-12": "36h", "1-00:30": "24h30m", "1-02:03:04": "26h4m",
	} {
		limit, err := ParseTimeLimit(text)
		require.NoError(t, err, text)
		expected, _ := time.ParseDuration(want)
		assert.Equal(t, expected, limit, text)
	}
	for _, text := range []string{"", "2h", "1.5", "1:2:3:4", "-5", "1-", "99999999999"} {
		_, err := ParseTimeLimit(text)
		assert.Error(t, err, text)
	}
}

func TestParseMemory(t *testing.T) {
	for text, want := range map[string]int{"0": 0, "500": 500, "500M": 500, "16g": 16384, "16GB": 16384, "1T": 1 << 20, "1025K": 2} {
		mib, err := ParseMemory(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, mib, text)
	}
	for _, text := range []string{"", "1.5G", "-1", "G", "1P"} {
		_, err := ParseMemory(text)
		assert.Error(t, err, text)
	}
}

func TestParseMoment(t *testing.T) {
	now := time.Date(2027, 3, 1, 13, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"now": "2027-03-01 13:00:00", "now+90": "2027-03-01 13:01:30", "now+1hour": "2027-03-01 14:00:00", "now-2days": "2027-02-27 13:00:00",
		"16:00": "2027-03-01 16:00:00", "09:30:15": "2027-03-02 09:30:15", "4:00PM": "2027-03-01 16:00:00", "noon": "2027-03-02 12:00:00",
		"tomorrow": "2027-03-02 00:00:00", "2027-04-05": "2027-04-05 00:00:00", "2027-04-05T06:07": "2027-04-05 06:07:00",
		"04/05/27": "2027-04-05 00:00:00", "04/05-06:07:08": "2027-04-05 06:07:08",
	} {
		moment, err := ParseMoment(text, now, true)
		require.NoError(t, err, text)
		assert.Equal(t, want, moment.In(now.Location()).Format(time.DateTime), text)
	}
	for _, text := range []string{"", "soon", "now+1fortnight", "25:00", "2027-13-01"} {
		_, err := ParseMoment(text, now, true)
		assert.Error(t, err, text)
	}
}

func TestPriority(t *testing.T) {
	for nice, want := range map[int]int{0: 50, 1: 49, 100: 49, 101: 48, -100: 51, 10000: 1, -10000: 100} {
		assert.Equal(t, want, Priority(50, nice), nice)
	}
}

func TestFileName(t *testing.T) {
	facts := FileFacts{JobID: 12, ArrayID: 10, Index: 3, Name: "a%jb", User: "ada", Node: "n1", Step: "batch"}
	for pattern, want := range map[string]string{
		"%x-%j.out": "a%jb-12.out", "%A_%3a": "10_003", "%u/%N/%n.%t": "ada/n1/0.0", "100%%j": "100%j", `\%j`: "%j", "%s": "batch", "%q": "%q",
	} {
		assert.Equal(t, want, FileName(pattern, facts), pattern)
	}
}
