package agent

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"

	"caravan/gangctl/internal/report"
)

// ListenOptions say how the HTTP API is served.
type ListenOptions struct {
	// Bind is the host and port to listen on, and Advertise the URL that others are given.
	Bind, Advertise string
	// Cert and Key are the files for HTTPS. With ClientCA, callers must show a certificate that it signed.
	Cert, Key, ClientCA string
}

// open returns the listener, and the URL at which others reach it.
func (f ListenOptions) open() (net.Listener, string, error) {
	if u, err := url.Parse(f.Advertise); f.Advertise != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return nil, "", fmt.Errorf("-advertise: %q is not a URL such as \"https://caravan-1.example.com:4656\"", f.Advertise)
	}
	secure, err := f.tlsConfig()
	if err != nil {
		return nil, "", err
	}
	listener, err := net.Listen("tcp", cmp.Or(f.Bind, report.DefaultAddress))
	if err != nil && f.Bind == "" {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, "", fmt.Errorf("serve the HTTP API: %w", err)
	}
	listener, address := withTLS(listener, secure)
	return listener, cmp.Or(f.Advertise, address), nil
}

// withTLS makes a listener serve HTTPS unless secure is nil, and returns its URL too.
func withTLS(listener net.Listener, secure *tls.Config) (net.Listener, string) {
	bound := listener.Addr().(*net.TCPAddr)
	host, scheme := bound.IP.String(), "http://"
	if bound.IP.IsUnspecified() {
		host, _ = os.Hostname() // If the machine has no name, the user must give -advertise.
	}
	if secure != nil {
		listener, scheme = tls.NewListener(listener, secure), "https://"
	}
	return listener, scheme + net.JoinHostPort(host, strconv.Itoa(bound.Port))
}

// tlsConfig returns nil for plain HTTP.
func (f ListenOptions) tlsConfig() (*tls.Config, error) {
	if f.Cert == "" && f.Key == "" && f.ClientCA == "" {
		return nil, nil
	}
	if f.Cert == "" || f.Key == "" {
		return nil, errors.New("HTTPS needs both -http-cert and -http-key")
	}
	pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
	if err != nil {
		return nil, fmt.Errorf("load -http-cert %s and -http-key %s: %w", f.Cert, f.Key, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if f.ClientCA != "" {
		pem, err := os.ReadFile(f.ClientCA)
		if err != nil {
			return nil, fmt.Errorf("load -http-client-ca: %w", err)
		}
		config.ClientCAs, config.ClientAuth = x509.NewCertPool(), tls.RequireAndVerifyClientCert
		if !config.ClientCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("load -http-client-ca: %s has no certificate", f.ClientCA)
		}
	}
	return config, nil
}
