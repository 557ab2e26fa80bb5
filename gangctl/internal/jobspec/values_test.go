package jobspec

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLengthsOfTimeTakeDaysAndSlurmsForms(t *testing.T) {
	var found problems
	o := parseJobOptions(&api.Job{Meta: map[string]string{
		"gang_walltime": "1-12:00:00", "gang_warn": "SIGUSR1@1d", "gang_checkpoint": "SIGUSR2@02:30",
	}}, &found)
	require.NoError(t, found.err())
	assert.Equal(t, []time.Duration{36 * time.Hour, 24 * time.Hour, 150 * time.Second}, []time.Duration{o.Walltime, o.WarnBefore, o.CheckpointGrace})
}
