package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLengthsOfTimeTakeDaysAndSlurmsForms(t *testing.T) {
	c, err := Parse("f.hcl", []byte("start_timeout = \"02:00:00\"\nfair_share { half_life = \"7d\" }"))
	require.NoError(t, err)
	assert.Equal(t, 2*time.Hour, c.StartTimeout)
	assert.Equal(t, 7*24*3600.0, c.Sched.HalfLife)
}
