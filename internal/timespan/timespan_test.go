package timespan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "-1s": -time.Second, "0d": 0,
		"2d": 2 * day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "1d1s": day + time.Second,
		"02:00:00": 2 * time.Hour, "100:00:09": 100*time.Hour + 9*time.Second, "90:30": 90*time.Minute + 30*time.Second,
		"1-00:00:00": day, "2-12": 60 * time.Hour, "0-1:30": 90 * time.Minute, "7-01:02:03": 7*day + 3723*time.Second,
		"106751d": 106751 * day,
	} {
		got, err := Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestRefusals(t *testing.T) {
	for _, text := range []string{
		"", "90", "d", "2 d", "2days", "1d0", "1d12", "1d-1h", "-1d", "1h1d", "1d1d", "1w", "1-", "-1-00", "1:", ":30", "1:2:3:4", "1-2:3:4:5",
		"1:00:00.5", "1d02:00:00", "106752d", "106751d24h", "99999999999999999999-00", "9999999999:00:00", "2h\n",
	} {
		_, err := Parse(text)
		assert.ErrorIs(t, err, ErrSyntax, "%q", text)
	}
	for _, text := range []string{"0", "00:00:00", "-1s"} {
		_, err := Positive(text)
		assert.ErrorIs(t, err, ErrSyntax, text)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1h30m", "1.5d3h", "1-02:03:04", "-5s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Parse(text)
		if want, errGo := time.ParseDuration(text); errGo == nil {
			require.NoError(t, err)
			require.Equal(t, want, got)
		} else {
			require.GreaterOrEqual(t, got, time.Duration(0))
		}
	})
}
