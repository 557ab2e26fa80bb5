package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnEmptyProxyBlockIsTheDefault(t *testing.T) {
	got, err := Parse("f.hcl", []byte("proxy {}"))
	require.NoError(t, err)
	assert.Equal(t, Default(), got)
	assert.Empty(t, got.Proxy.Serving.Bind)
	assert.True(t, got.Proxy.Covers("any"))
}

func TestWhichJobsTheProxyTakes(t *testing.T) {
	got, err := Parse("f.hcl", []byte("proxy {\njobs = \"all\"\nnamespaces = [\"ml-*\", \"prod\"]\nallow_opt_out = true\n}"))
	require.NoError(t, err)
	assert.Equal(t, TakeAll, got.Proxy.Jobs)
	assert.True(t, got.Proxy.AllowOptOut)
	for namespace, want := range map[string]bool{"ml-vision": true, "prod": true, "prod-2": false, "default": false} {
		assert.Equal(t, want, got.Proxy.Covers(namespace), namespace)
	}
}

func TestBadProxySettings(t *testing.T) {
	for setting, want := range map[string]string{
		`bnd = "a:1"`:                                   `unknown setting "bnd" (the nearest is "bind")`,
		`bind = "4645"`:                                 `bind: "4645" is not a host and port`,
		`jobs = "some"`:                                 `jobs: "some" is not one of`,
		`namespaces = ["["]`:                            `namespaces: "[" is not a name or a pattern`,
		`namespaces = [""]`:                             `namespaces: "" is not a name or a pattern`,
		`allow_opt_out = true`:                          `allow_opt_out lets jobs take GPUs without the hold, and stop_unheld would stop them`,
		`cert_file = "a.pem"`:                           `HTTPS needs both cert_file and key_file`,
		`key_file = "a.pem"`:                            `HTTPS needs both cert_file and key_file`,
		`nomad_address = "127.0.0.1:4646"`:              `nomad_address must be a URL`,
		`nomad_address = "unix:///run/nomad.sock"`:      `nomad_address must be a URL`,
		`nomad_address = "http://me:secret@127.0.0.1"`:  `nomad_address must be a URL`,
		`source_addresses = ["localhost"]`:              `source_addresses: "localhost" is not an IP address`,
		`source_addresses = ["0.0.0.0"]`:                `source_addresses: "0.0.0.0" is not an IP address`,
		`source_addresses = ["127.0.0.2", "127.0.0.2"]`: `source_addresses: "127.0.0.2" is not an IP address of this machine, or is there twice`,
		`max_connections = 9`:                           `max_connections: 9 must be from 10 to 65535`,
		`max_connections = 65536`:                       `max_connections: 65536 must be from 10 to 65535`,
		`max_body = "large"`:                            `max_body: "large" is not a size`,
		`max_body = "100B"`:                             `max_body: "100B" is not a size`,
		`max_body = "5GiB"`:                             `max_body: "5GiB" is not a size`,
	} {
		_, err := Parse("f.hcl", []byte("stop_unheld = true\nproxy { "+setting+" }"))
		require.ErrorContains(t, err, "f.hcl:2: "+want)
		assert.NotContains(t, err.Error(), "secret")
	}
}
