package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/server/proxy"
)

// idleTimeout is how long the proxy keeps a caller's connection between two requests.
const idleTimeout = 5 * time.Minute

// serveProxy starts the proxy, unless it is off. The caller must close the server that it returns, which may be nil.
func (a *agent) serveProxy(settings *api.Config, controller http.Handler) (*http.Server, error) {
	serving := a.config.Load().Proxy.Serving
	if serving.Bind = cmp.Or(a.proxyBind, serving.Bind); serving.Bind == "" {
		return nil, nil
	}
	o := proxy.Options{
		Serving: serving, Config: a.config.Load, Controller: controller, Regions: a.regionFinder(settings.Region), Log: a.log.Named("proxy"),
	}
	var err error
	o.Nomad, err = url.Parse(cmp.Or(serving.NomadAddress, settings.Address))
	if err != nil || o.Nomad.Scheme != "http" && o.Nomad.Scheme != "https" {
		return nil, errors.New("it forwards only to an HTTP or HTTPS address of Nomad: set nomad_address in the proxy block")
	}
	own, _ := url.Parse(settings.Address) // The controller's client was made with it.
	// A password in the address is the controller's.
	o.Nomad.User, o.SameAgent = nil, maybeSameAgent(o.Nomad, own)
	o.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	if err := api.ConfigureTLS(&http.Client{Transport: &http.Transport{TLSClientConfig: o.TLS}}, settings.TLSConfig); err != nil {
		return nil, fmt.Errorf("set up TLS to Nomad: %w", err)
	}
	secure, err := a.proxyTLS(&o)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", serving.Bind)
	if err != nil {
		return nil, err
	}
	o.Port = listener.Addr().(*net.TCPAddr).AddrPort().Port()
	listener, o.Address = withTLS(listener, secure)
	handler, err := proxy.New(o)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	a.proxy = handler
	a.observers.WatchProxy(handler.Health)
	// There is no timeout for reading or writing, which would cut streams off.
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 2 * shortTimeout, IdleTimeout: idleTimeout,
		ErrorLog: o.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	go func() { _ = server.Serve(listener) }() // It returns only once it is closed.
	o.Log.Info("the proxy started", "address", o.Address, "nomad", o.Nomad.String(), "max_streams", handler.Health().MaxStreams)
	return server, nil
}

// maybeSameAgent reports whether two URLs may lead to one agent. A name that can't be resolved may lead anywhere.
func maybeSameAgent(first, second *url.URL) bool {
	defaultPorts := map[string]string{"http": "80", "https": "443"}
	if cmp.Or(first.Port(), defaultPorts[first.Scheme]) != cmp.Or(second.Port(), defaultPorts[second.Scheme]) {
		return false
	}
	if first.Hostname() == second.Hostname() {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), shortTimeout)
	defer cancel()
	ofFirst, errFirst := net.DefaultResolver.LookupHost(ctx, first.Hostname())
	ofSecond, errSecond := net.DefaultResolver.LookupHost(ctx, second.Hostname())
	return errFirst != nil || errSecond != nil || slices.ContainsFunc(ofFirst, func(ip string) bool { return slices.Contains(ofSecond, ip) })
}

// proxyTLS returns how the proxy serves HTTPS, or nil for plain HTTP. A proxy that shows Nomad a certificate demands
// one of its callers, since it would otherwise be a way round Nomad's own demand.
func (a *agent) proxyTLS(o *proxy.Options) (*tls.Config, error) {
	files := a.listen
	if o.Serving.CertFile != "" {
		files.Cert, files.Key = o.Serving.CertFile, o.Serving.KeyFile
		if _, err := tls.LoadX509KeyPair(files.Cert, files.Key); err != nil {
			return nil, fmt.Errorf("load cert_file %s and key_file %s: %w", files.Cert, files.Key, err)
		}
	}
	secure, err := files.tlsConfig()
	showsCertificate := o.Nomad.Scheme == "https" && (len(o.TLS.Certificates) > 0 || o.TLS.GetClientCertificate != nil)
	switch {
	case err != nil, !showsCertificate, files.ClientCA != "":
		return secure, err
	case secure == nil:
		return nil, errors.New("Nomad is reached with a client certificate, so the proxy must serve HTTPS and demand one too: " + //nolint:staticcheck // Nomad is a name.
			"set cert_file and key_file in the proxy block, or -http-cert and -http-key")
	case o.TLS.RootCAs == nil:
		return nil, errors.New("it must demand client certificates, and has no CA for them: set NOMAD_CACERT or -http-client-ca")
	}
	secure.ClientCAs, secure.ClientAuth = o.TLS.RootCAs, tls.RequireAndVerifyClientCert
	return secure, nil
}

// regionFinder returns proxy.Options.Regions. chosen is the region that the controller was told to use, or "".
func (a *agent) regionFinder(chosen string) func(context.Context) (agent, scheduled string, err error) {
	var known atomic.Pointer[string]
	return func(ctx context.Context) (string, string, error) {
		if known.Load() == nil {
			region, err := a.client.AgentRegion(ctx)
			if err != nil {
				return "", "", fmt.Errorf("find the region: %w", err)
			}
			known.Store(&region)
		}
		return *known.Load(), cmp.Or(chosen, *known.Load()), nil
	}
}
