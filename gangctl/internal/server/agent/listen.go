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

	"caravan/gangctl/internal/server/httpapi"
)

// listenFlags say how the HTTP API is served.
type listenFlags struct {
	bind, advertise     string
	cert, key, clientCA string
}

// open returns the listener, and the URL at which others reach it.
func (f listenFlags) open() (net.Listener, string, error) {
	if u, err := url.Parse(f.advertise); f.advertise != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return nil, "", fmt.Errorf("-advertise: %q is not a URL such as \"https://caravan-1.example.com:4656\"", f.advertise)
	}
	secure, err := f.tlsConfig()
	if err != nil {
		return nil, "", err
	}
	listener, err := net.Listen("tcp", cmp.Or(f.bind, httpapi.DefaultAddress))
	if err != nil && f.bind == "" {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, "", fmt.Errorf("serve the HTTP API: %w", err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	host, scheme := bound.IP.String(), "http://"
	if bound.IP.IsUnspecified() {
		host, _ = os.Hostname() // Without a name, -advertise is the way.
	}
	if secure != nil {
		listener, scheme = tls.NewListener(listener, secure), "https://"
	}
	return listener, cmp.Or(f.advertise, scheme+net.JoinHostPort(host, strconv.Itoa(bound.Port))), nil
}

// tlsConfig returns nil for plain HTTP.
func (f listenFlags) tlsConfig() (*tls.Config, error) {
	if f.cert == "" && f.key == "" && f.clientCA == "" {
		return nil, nil
	}
	if f.cert == "" || f.key == "" {
		return nil, errors.New("HTTPS needs both -http-cert and -http-key")
	}
	pair, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return nil, fmt.Errorf("load -http-cert %s and -http-key %s: %w", f.cert, f.key, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if f.clientCA != "" {
		pem, err := os.ReadFile(f.clientCA)
		if err != nil {
			return nil, fmt.Errorf("load -http-client-ca: %w", err)
		}
		config.ClientCAs, config.ClientAuth = x509.NewCertPool(), tls.RequireAndVerifyClientCert
		if !config.ClientCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("load -http-client-ca: %s has no certificate", f.clientCA)
		}
	}
	return config, nil
}
