package getopt

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var options = []Option{
	{Name: "time", Short: "t", Value: "TIME"}, {Name: "time-min", Value: "TIME"}, {Name: "hold", Short: "H"},
	{Name: "kill", Short: "K", Value: "N", Optional: true}, {Name: "chdir", Aliases: []string{"workdir"}, Value: "FOLDER"},
}

func TestParse(t *testing.T) {
	for line, want := range map[string]string{
		"-t 5 -t6 --time=7 --time 8": "time=5 time=6 time=7 time=8 |",
		"-Ht5 a -H":                  "hold= time=5 | a -H",
		"--ho --time-m 3 --work=x":   "hold= time-min=3 chdir=x |",
		"-K -K10 --kill=2 --kill 3":  "kill= kill=10 kill=2 kill= | 3",
		"-t -H -- -H":                "time=-H | -H",
	} {
		given, words, err := Parse(options, strings.Fields(line), true)
		require.NoError(t, err, line)
		var got []string
		for _, g := range given {
			got = append(got, g.Name+"="+g.Text)
		}
		assert.Equal(t, want, strings.Join(append(append(got, "|"), words...), " "))
	}
}

func TestErrorsAreWordedAsByGetopt(t *testing.T) {
	for line, want := range map[string]string{
		"--bogus=1": "unrecognized option '--bogus'",
		"-Y":        "invalid option -- 'Y'",
		"-H1":       "invalid option -- '1'",
		"--time":    "option '--time' requires an argument",
		"-t":        "option requires an argument -- 't'",
		"--hold=1":  "option '--hold' doesn't allow an argument",
		"--ti 1":    "option '--ti' is ambiguous; possibilities: '--time' '--time-min'",
	} {
		_, _, err := Parse(options, strings.Fields(line), true)
		assert.EqualError(t, err, want)
	}
}
