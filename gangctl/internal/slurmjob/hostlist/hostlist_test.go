package hostlist

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The names are those that Slurm's scontrol show hostnames prints.
var lists = map[string]string{
	"":                      "",
	"n1":                    "n1",
	"n[1-3]":                "n1 n2 n3",
	"gpu[08-11,07],login":   "gpu08 gpu09 gpu10 gpu11 gpu07 login",
	"n[9-10]":               "n9 n10",
	"n[2,1]":                "n2 n1",
	"127.0.0.[2-3]":         "127.0.0.2 127.0.0.3",
	"a,b,a":                 "a b a",
	"node-[1-2],other[1,3]": "node-1 node-2 other1 other3",
}

func TestListsExpandAndCompress(t *testing.T) {
	for list, names := range lists {
		hosts, err := Expand(list)
		require.NoError(t, err, list)
		assert.Equal(t, names, strings.Join(hosts, " "))
		assert.Equal(t, list, Compress(hosts))
	}
}

func TestOtherSpellings(t *testing.T) {
	for list, names := range map[string]string{
		"r[1-2]n[1-2]": "r1n1 r1n2 r2n1 r2n2",
		"n[1-2]-ib":    "n1-ib n2-ib",
		"a\r\nb,, c":   "a b c",
	} {
		hosts, err := Expand(list)
		require.NoError(t, err, list)
		assert.Equal(t, names, strings.Join(hosts, " "))
	}
}

func TestBadListsAreRefused(t *testing.T) {
	for list, cause := range map[string]string{
		"n[1-2":                   "without its partner",
		"n1]":                     "without its partner",
		"n[[1]]":                  "without its partner",
		"n[]":                     "neither a number nor a range",
		"n[a-b]":                  "neither a number nor a range",
		"n[3-1]":                  "runs backwards",
		"n[1-999999999999999999]": "more than 100000 hosts",
		"a[1-999]b[1-999]":        "more than 100000 hosts",
		"a[1-99999],b[1-99999]":   "more than 100000 hosts",
		strings.Repeat("x", 256):  "more than 255 characters",
	} {
		_, err := Expand(list)
		assert.ErrorContains(t, err, cause, list)
	}
}

func FuzzExpand(f *testing.F) {
	for list := range lists {
		f.Add(list)
	}
	f.Add("r[1-2]n[01-2]x,n[0-010],n00,n0")
	f.Fuzz(func(t *testing.T, list string) {
		hosts, err := Expand(list)
		if err != nil {
			return
		}
		require.LessOrEqual(t, len(hosts), MaxHosts)
		again, err := Expand(Compress(hosts))
		require.NoError(t, err)
		require.Equal(t, hosts, again)
	})
}
