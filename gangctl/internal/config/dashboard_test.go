package config

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDashboardsOriginsAreThoseThatBrowsersSend(t *testing.T) {
	c, err := Parse("c.hcl", []byte(`dashboard { origins = ["HTTPS://GPUs.example.com:443/", "http://[::1]:8080"] }`))
	require.NoError(t, err)
	assert.Equal(t, Dashboard{Origins: []string{"https://gpus.example.com", "http://[::1]:8080"}}, c.Dashboard)

	for _, bad := range []string{"gpus.example.com", "https://gpus.example.com/caravan", "https://me@example.com", "*", "null", ""} {
		_, err := Parse("c.hcl", fmt.Appendf(nil, `dashboard { origins = [%q] }`, bad))
		assert.ErrorContains(t, err, "c.hcl:1: origins:", bad)
	}
}
