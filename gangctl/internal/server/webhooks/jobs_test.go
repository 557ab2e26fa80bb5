package webhooks

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
)

func TestTheSignatureIsTheOneThatOpenSSLMakes(t *testing.T) {
	// printf 'id.1700000000.{}' | openssl dgst -sha256 -hmac 0123456789abcdef -binary | base64
	assert.Equal(t, "v1,fLI62rljyaBYPPtwvQ1d42+e6CI0W1i/3Gy3IUFQo+k=", signature([]byte("0123456789abcdef"), "id", "1700000000", []byte("{}")))
}

func TestOnlyAnAnswerOfSuccessDeliversAnEvent(t *testing.T) {
	key := []byte("0123456789abcdef")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		assert.Equal(t, signature(key, r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body), r.Header.Get("Webhook-Signature"))
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/ok", http.StatusPermanentRedirect)
		case "/login":
			http.Redirect(w, r, "/ok", http.StatusFound)
		case "/refuses":
			w.WriteHeader(http.StatusBadRequest)
		case "/hangs":
			<-r.Context().Done()
		}
	}))
	defer server.Close()
	var jobs Jobs
	assert.False(t, jobs.Enabled())
	for path, want := range map[string]string{"/ok": "", "/moved": "", "/login": "302 Found", "/refuses": "400 Bad Request", "/hangs": "deadline exceeded"} {
		webhook := config.JobWebhook{URL: server.URL + path + "?token=hidden", Key: key, Timeout: time.Minute}
		if path == "/hangs" {
			webhook.Timeout = 50 * time.Millisecond
		}
		jobs.Configure(webhook)
		err := jobs.Post(t.Context(), "id", []byte("{}"))
		if want == "" {
			require.NoError(t, err, path)
			continue
		}
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hidden")
	}
}
