package config

import (
	"math"
	"net/netip"
	"net/url"
	"path"
	"slices"

	"github.com/dustin/go-humanize"
)

// Proxy has the settings of the proxy in front of Nomad. docs/proxy.md describes it.
type Proxy struct {
	// Serving changes only with a restart.
	Serving ProxyServing

	// Jobs is TakeGPUs, TakeKeys or TakeAll.
	Jobs string
	// Namespaces are the patterns of those in which jobs are taken.
	Namespaces []string
	// AllowOptOut lets a job skip the queues with gang_hold = "false".
	AllowOptOut bool
}

// ProxyServing says where the proxy listens, and how it reaches Nomad.
type ProxyServing struct {
	// Bind is the host and port to listen on. The proxy is off if that is "".
	Bind              string
	CertFile, KeyFile string
	// NomadAddress is the agent to forward to, or "" for the controller's own.
	NomadAddress string
	// SourceAddresses are local addresses to connect from, and MaxConnections is the limit for each. They are
	// nil and 0 where the proxy is to choose.
	SourceAddresses []netip.Addr
	MaxConnections  int
	// MaxBody is the limit of a request's body, in bytes.
	MaxBody int64
}

// The values of Proxy.Jobs.
const (
	// TakeKeys takes the jobs that have a gang_* key.
	TakeKeys = "keys"
	// TakeGPUs also takes those that ask for GPUs.
	TakeGPUs = "gpus"
	// TakeAll takes every batch job and service.
	TakeAll = "all"
)

// MinProxyConnections is the least max_connections. It leaves room for streams beside the connections that are kept for short requests.
const MinProxyConnections = 10

func defaultProxy() Proxy {
	return Proxy{Serving: ProxyServing{MaxBody: 8 << 20}, Jobs: TakeGPUs, Namespaces: []string{"*"}}
}

// Covers reports whether the proxy takes jobs in a namespace.
func (p *Proxy) Covers(namespace string) bool {
	return slices.ContainsFunc(p.Namespaces, func(pattern string) bool {
		matches, _ := path.Match(pattern, namespace) // The patterns were checked when they were read.
		return matches
	})
}

func (c *Config) readProxy(s *section) {
	p := &c.Proxy
	if get(s, "jobs", &p.Jobs) {
		s.oneOf("jobs", p.Jobs, []string{TakeGPUs, TakeKeys, TakeAll})
	}
	get(s, "namespaces", &p.Namespaces)
	for _, pattern := range p.Namespaces {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			s.report("namespaces", "namespaces: %q is not a name or a pattern such as \"ml-*\"", pattern)
		}
	}
	if get(s, "allow_opt_out", &p.AllowOptOut) && p.AllowOptOut && c.StopUnheld {
		s.report("allow_opt_out", "allow_opt_out lets jobs take GPUs without the hold, and stop_unheld would stop them: keep one")
	}
	p.Serving.read(s)
}

func (p *ProxyServing) read(s *section) {
	if get(s, "bind", &p.Bind) && !isHostPort(p.Bind) {
		s.report("bind", "bind: %q is not a host and port such as \"127.0.0.1:4645\"", p.Bind)
	}
	get(s, "cert_file", &p.CertFile)
	get(s, "key_file", &p.KeyFile)
	if s.has("cert_file") != s.has("key_file") {
		s.report("cert_file", "HTTPS needs both cert_file and key_file")
	}
	if get(s, "nomad_address", &p.NomadAddress) {
		// The URL may hold a password, so the error doesn't repeat it.
		if u, err := url.Parse(p.NomadAddress); err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
			s.report("nomad_address", "nomad_address must be a URL such as \"https://127.0.0.1:4646\"")
		}
	}
	var sources []string
	get(s, "source_addresses", &sources)
	for _, text := range sources {
		address, err := netip.ParseAddr(text)
		if err != nil || address.IsUnspecified() || slices.Contains(p.SourceAddresses, address) {
			s.report("source_addresses", "source_addresses: %q is not an IP address of this machine, or is there twice", text)
		}
		p.SourceAddresses = append(p.SourceAddresses, address)
	}
	if get(s, "max_connections", &p.MaxConnections) && (p.MaxConnections < MinProxyConnections || p.MaxConnections > math.MaxUint16) {
		s.report("max_connections", "max_connections: %d must be from %d to %d", p.MaxConnections, MinProxyConnections, math.MaxUint16)
	}
	var size string
	if get(s, "max_body", &size) {
		bytes, err := humanize.ParseBytes(size)
		if err != nil || bytes < 1<<10 || bytes > 1<<32 {
			s.report("max_body", "max_body: %q is not a size from \"1KiB\" to \"4GiB\"", size)
		}
		p.MaxBody = int64(bytes)
	}
}
