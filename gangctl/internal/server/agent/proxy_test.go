package agent

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/server/metrics"
	"caravan/gangctl/internal/server/proxy"
)

func agentWithProxy(serving config.ProxyServing) *agent {
	a := &agent{log: hclog.NewNullLogger()}
	a.observers.Metrics = metrics.New(a.gauges)
	cfg := config.Default()
	cfg.Proxy.Serving = serving
	a.config.Store(cfg)
	return a
}

// writeKeyPair writes the self-signed certificate of the package httptest, and its key.
func writeKeyPair(t *testing.T) (certFile, keyFile string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	pair := server.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	require.NoError(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	require.NoError(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), 0o600))
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

func TestTheProxyIsOffWithoutABind(t *testing.T) {
	a := agentWithProxy(config.ProxyServing{})
	server, err := a.serveProxy(&api.Config{}, nil)
	require.NoError(t, err)
	assert.Nil(t, server)
	assert.Nil(t, a.proxy)
}

func TestTheProxyAddsNoneOfTheControllersSecrets(t *testing.T) {
	nomad := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "token %q, authorization %q", r.Header.Get("X-Nomad-Token"), r.Header.Get("Authorization"))
	}))
	defer nomad.Close()
	a := agentWithProxy(config.ProxyServing{Bind: "no such address"})
	a.proxyBind = "127.0.0.1:0"
	server, err := a.serveProxy(&api.Config{
		Address: strings.Replace(nomad.URL, "//", "//controller:secret@", 1), SecretID: "secret",
		HttpAuth: &api.HttpBasicAuth{Username: "controller", Password: "secret"},
	}, nil)
	require.NoError(t, err, "-proxy-bind replaces the config's bind")
	defer server.Close()

	response, err := http.Get(a.proxy.Health().Address + "/v1/nodes")
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, `token "", authorization ""`, string(body))
}

func TestAProxyThatCannotWorkDoesNotStart(t *testing.T) {
	const bind, plain, secure = "127.0.0.1:0", "http://127.0.0.1:1", "https://127.0.0.1:1"
	cert, key := writeKeyPair(t)
	for want, c := range map[string]struct {
		serving config.ProxyServing
		nomad   api.Config
	}{
		"set nomad_address": {config.ProxyServing{Bind: bind}, api.Config{Address: "unix:///no/such.sock"}},
		"load cert_file":    {config.ProxyServing{Bind: bind, CertFile: key, KeyFile: cert}, api.Config{Address: plain}},
		"source_addresses: 192.0.2.1 is not an address of this machine": {
			config.ProxyServing{Bind: bind, SourceAddresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}, api.Config{Address: plain},
		},
		"must serve HTTPS": {
			config.ProxyServing{Bind: bind}, api.Config{Address: secure, TLSConfig: &api.TLSConfig{CACert: cert, ClientCert: cert, ClientKey: key}},
		},
		"has no CA for them": {
			config.ProxyServing{Bind: bind, CertFile: cert, KeyFile: key}, api.Config{Address: secure, TLSConfig: &api.TLSConfig{ClientCert: cert, ClientKey: key}},
		},
	} {
		_, err := agentWithProxy(c.serving).serveProxy(&c.nomad, nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestWhenTheProxyDemandsClientCertificates(t *testing.T) {
	cert, key := writeKeyPair(t)
	trusting := &tls.Config{RootCAs: x509.NewCertPool()}
	showing := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: make([]tls.Certificate, 1)}
	for name, c := range map[string]struct {
		listen  ListenOptions
		serving config.ProxyServing
		toNomad *tls.Config
		want    tls.ClientAuthType
	}{
		"it shows Nomad none":      {serving: config.ProxyServing{CertFile: cert, KeyFile: key}, toNomad: trusting, want: tls.NoClientCert},
		"it shows one":             {serving: config.ProxyServing{CertFile: cert, KeyFile: key}, toNomad: showing, want: tls.RequireAndVerifyClientCert},
		"it has the API's files":   {listen: ListenOptions{Cert: cert, Key: key}, toNomad: showing, want: tls.RequireAndVerifyClientCert},
		"the API demands them too": {listen: ListenOptions{Cert: cert, Key: key, ClientCA: cert}, toNomad: trusting, want: tls.RequireAndVerifyClientCert},
	} {
		a := &agent{listen: c.listen}
		got, err := a.proxyTLS(&proxy.Options{Serving: c.serving, Nomad: &url.URL{Scheme: "https"}, TLS: c.toNomad})
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got.ClientAuth, name)
	}
}

func TestOneAgentUnderTwoNames(t *testing.T) {
	for urls, want := range map[[2]string]bool{
		{"http://127.0.0.1:4646", "http://127.0.0.1:4646/"}: true,
		{"http://localhost:4646", "http://127.0.0.1:4646"}:  true,
		{"https://127.0.0.1", "https://127.0.0.1:443"}:      true,
		{"http://127.0.0.1:4646", "http://127.0.0.1:5646"}:  false,
		{"http://127.0.0.2:4646", "http://127.0.0.1:4646"}:  false,
		{"http://127.0.0.1:4646", "unix:///run/nomad.sock"}: false,
	} {
		first, err := url.Parse(urls[0])
		require.NoError(t, err)
		second, err := url.Parse(urls[1])
		require.NoError(t, err)
		assert.Equal(t, want, maybeSameAgent(first, second), urls)
	}
}
