package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"caravan/driver/internal/sandbox"
	"caravan/plugin/driverpb"
)

const (
	hostResolver = "/etc/resolv.conf"
	// upstreamResolver names the servers behind systemd's stub, which listens on the host's loopback.
	upstreamResolver = "/run/systemd/resolve/resolv.conf"
)

// resolver returns a bind for resolv.conf if the host's won't do for the task.
func (t Task) resolver() ([]sandbox.Bind, error) {
	base, _ := os.ReadFile(hostResolver)
	content := string(base)
	if t.Nomad.GetNetworkIsolationSpec().GetPath() != "" && strings.Contains(content, "127.0.0.53") {
		if upstream, err := os.ReadFile(upstreamResolver); err == nil {
			content = string(upstream)
		}
	}
	if content = withDNS(content, t.Nomad.GetDns()); content == string(base) {
		return nil, nil
	}
	target, err := filepath.EvalSymlinks(hostResolver)
	if err != nil {
		return nil, fmt.Errorf("find the host's resolv.conf: %w", err)
	}
	source, err := t.writeForTask("resolv.conf", []byte(content))
	return []sandbox.Bind{{Source: source, Target: target}}, err
}

// withDNS replaces the kinds of line that the job sets, and keeps the others.
func withDNS(content string, dns *driverpb.DNSConfig) string {
	lines := slices.Collect(strings.Lines(content))
	replace := func(keyword string, values ...string) {
		if len(values) == 0 || values[0] == "" {
			return
		}
		lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, keyword) })
		for _, value := range slices.Backward(values) {
			lines = slices.Insert(lines, 0, keyword+" "+strings.Join(strings.Fields(value), " ")+"\n")
		}
	}
	if len(dns.GetSearches()) > 0 {
		// A resolver takes the last of the domain and search lines.
		lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "domain") })
	}
	replace("options", strings.Join(dns.GetOptions(), " "))
	replace("search", strings.Join(dns.GetSearches(), " "))
	replace("nameserver", dns.GetServers()...)
	return strings.Join(lines, "")
}
