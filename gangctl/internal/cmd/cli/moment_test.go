package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMoments(t *testing.T) {
	now := time.Date(2026, 12, 1, 0, 30, 0, 0, time.FixedZone("", 2*3600))
	for text, want := range map[string]string{
		"2026-11": "2026-10-31T22:00:00Z", "2026-11-02": "2026-11-01T22:00:00Z", "2026-11-02T08:30": "2026-11-02T06:30:00Z",
		"2026-11-02 08:30:15": "2026-11-02T06:30:15Z", "2026-11-02T08:30Z": "2026-11-02T08:30:00Z", "2026-11-02T08:30:00.5-01:00": "2026-11-02T09:30:00.5Z",
		"now": "2026-11-30T22:30:00Z", "today": "2026-11-30T22:00:00Z", "yesterday": "2026-11-29T22:00:00Z", "1d12h": "2026-11-29T10:30:00Z",
	} {
		at, err := parseMoment(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, at.UTC().Format(time.RFC3339Nano), text)
	}
	for text, want := range map[string]string{
		"2026-11-31": "the day is out of range", "2026-13-01": "the month is out of range", "2026-11-01T25:00": "the hour is out of range",
		"0001-01-01": "between 1970", "30000d": "between 1970", "": "write a date", "11/01/2026": "write a date", "11-01": "write a date",
		"08:30": "write a date", "2026": "write a date", "-7d": "write a date", "99999999999d": "write a date",
	} {
		_, err := parseMoment(text, now)
		assert.ErrorContains(t, err, want, text)
	}
}
