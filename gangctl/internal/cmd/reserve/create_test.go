package reserve

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
	"caravan/internal/reserve"
)

// typed reads flags with "|" between them, on a Friday in Berlin, two days before the clocks go forward.
func typed(t *testing.T, args, ownZone string) (report.NewReservation, error) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	f := declareCreateFlags(flags)
	require.NoError(t, flags.Parse(strings.Split("-nodes=ALL|-maintenance|"+args, "|")))
	return f.request([]string{"name"}, time.Date(2027, time.March, 26, 11, 0, 0, 0, time.UTC), ownZone)
}

func TestTimesAreReadInTheZone(t *testing.T) {
	for args, want := range map[string]string{
		"-start=2027-04-01T08:00|-end=10:00":            "from 2027-04-01 06:00 to 08:00 UTC",
		"-start=2027-04-01 08:00|-end=10:00|-zone=UTC":  "from 2027-04-01 08:00 to 10:00 UTC",
		"-start=2027-04-01T08:00-04:00|-end=2027-04-02": "from 2027-04-01 12:00 to 22:00 UTC",
		"-start=Sat 22:00|-end=06:00":                   "from 2027-03-27 21:00 to 2027-03-28 04:00 UTC",
		"-start=friday 12:00|-end=mon 00:00":            "from 2027-04-02 10:00 to 2027-04-04 22:00 UTC",
		"-start=sun 02:30|-end=03:00":                   "from 2027-04-04 00:30 to 01:00 UTC",
		"-start=+90m|-end=now+2h":                       "from 2027-03-26 12:30 to 13:00 UTC",
	} {
		r, err := typed(t, args, "Europe/Berlin")
		require.NoError(t, err, args)
		assert.Equal(t, want, reserve.Window{Start: r.Start.UTC(), End: r.End.UTC()}.String(), args)
		assert.True(t, r.AllNodes)
	}
}

func TestBadFlagsAreRefusedWithTheCause(t *testing.T) {
	for args, cause := range map[string]string{
		"-start=now":                  "either -end or -duration",
		"-end=+1h|-duration=1h":       "either -end or -duration",
		"-start=soon|-duration=1h":    `-start is "soon": write a time such as`,
		"-end=now+1hour":              "write a time such as",
		"-end=someday 10:00":          `-end is "someday 10:00"`,
		"-start=+2h|-end=+1h":         "must end after it starts",
		"-duration=1h|-weekly":        "-weekly needs one: give -zone",
		"-duration=1h|-zone=Berlin":   `the time zone "Berlin" is unknown`,
		"-duration=1h|-at-start=kill": "write leave, requeue or stop",
		"-duration=1h|-zone=Europe/Berlin|-start=2027-03-28T02:30": "the clocks of Europe/Berlin skip that time",
	} {
		_, err := typed(t, args, "")
		assert.ErrorContains(t, err, cause, args)
	}
}

func TestTheLocalZoneHasAName(t *testing.T) {
	for variable, want := range map[string]string{"Asia/Tokyo": "Asia/Tokyo", ":/usr/share/zoneinfo/Europe/Paris": "Europe/Paris", "": "UTC", "/some/file": ""} {
		t.Setenv("TZ", variable)
		assert.Equal(t, want, localZone(), variable)
	}
}

func TestAFractionOfAGPUIsRefused(t *testing.T) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	declareCreateFlags(flags)
	assert.ErrorContains(t, flags.Set("gpus", "1.5"), "only whole GPUs")
}

func TestTheNoteOnWalltimesComesHoweverSoonItStarts(t *testing.T) {
	assert.Len(t, notesOn(report.Reservation{NextStart: time.Now().Add(time.Minute)}), 1)
	assert.Empty(t, notesOn(report.Reservation{Active: true}))
}
