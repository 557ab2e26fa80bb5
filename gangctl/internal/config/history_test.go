package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHistorySettings(t *testing.T) {
	c, err := Parse("c.hcl", []byte(`data_dir = "/data"
history {
  url           = "postgres://db/caravan"
  password_file = "password"
  retention     = "400d"
  prices        = { "Tesla T4" = 0.5, "*" = 2 }
}`))
	require.NoError(t, err)
	assert.Equal(t, History{
		Database:  HistoryDatabase{DataDir: "/data", URL: "postgres://db/caravan", PasswordFile: "password"},
		Retention: 400 * 24 * time.Hour, Prices: map[string]float64{"Tesla T4": 0.5, "*": 2},
	}, c.History)

	for setting, want := range map[string]string{
		`retention = "6m"`:             "retention: 6m0s is less than a day",
		`retention = "1y"`:             `retention: "1y" is not a duration`,
		`url = "mysql://me:hush@db/x"`: "url must be a URL such as",
		`password_file = "password"`:   "password_file needs a url",
		`prices = { H100 = -1 }`:       `prices: the price -1 of "H100"`,
	} {
		_, err := Parse("c.hcl", []byte("history {\n"+setting+"\n}"))
		require.ErrorContains(t, err, "c.hcl:2: "+want)
		assert.NotContains(t, err.Error(), "hush")
	}
}
