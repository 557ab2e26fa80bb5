package config

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parseJobWebhook(settings string) (*Config, error) {
	return Parse("c.hcl", []byte("job_webhook {\n"+settings+"\n}"))
}

func TestTheSecretOfAJobWebhook(t *testing.T) {
	const key = "0123456789abcdef"
	file := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(file, []byte(key+"\n"), 0o600))
	for _, secret := range []string{`secret = "` + key + `"`, `secret = "whsec_MDEyMzQ1Njc4OWFiY2RlZg=="`, fmt.Sprintf("secret_file = %q", file)} {
		c, err := parseJobWebhook("url = \"http://127.0.0.1/jobs\"\n" + secret)
		require.NoError(t, err)
		assert.Equal(t, JobWebhook{URL: "http://127.0.0.1/jobs", Key: []byte(key), Timeout: 10 * time.Second}, c.JobWebhook)
	}
}

func TestABadJobWebhookIsRefusedWithoutItsSecrets(t *testing.T) {
	const url = "url = \"http://127.0.0.1/hidden\"\n"
	for settings, want := range map[string]string{
		`secret = "hidden-hidden-hidden"`: "c.hcl:1: a job_webhook needs a url",
		`url = "hidden"`:                  "c.hcl:2: a job_webhook needs a url",
		url:                               "either a secret or a secret_file",
		url + "secret = \"hidden\"\nsecret_file = \"x\"": "either a secret or a secret_file",
		url + `secret = "hidden"`:                        "c.hcl:3: secret: the secret has 6 bytes, and needs at least 16",
		url + `secret = "whsec_hidden!"`:                 "c.hcl:3: secret: what follows whsec_ must be base64",
		url + `secret = ["hidden"]`:                      "c.hcl:3: secret",
		url + `secret_file = "testdata/missing"`:         "c.hcl:3: secret_file: open testdata/missing",
		url + `timeout = "0s"`:                           "c.hcl:3: timeout",
	} {
		_, err := parseJobWebhook(settings)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hidden")
	}
}

func TestAnUnquotedSettingOfAJobWebhookIsNotAlsoCalledMissing(t *testing.T) {
	_, err := parseJobWebhook("url = hook\nsecret = hidden")
	require.ErrorContains(t, err, "secret must be a plain value")
	assert.NotContains(t, err.Error(), "needs")
}
