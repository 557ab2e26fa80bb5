package config

import (
	"net/url"
	"strings"
)

// Dashboard says what web pages may do. docs/dashboard.md describes it.
type Dashboard struct {
	// Actions says whether a page may change jobs. If it is nil, a page may where Nomad has ACLs.
	Actions *bool
	// Origins are the addresses under which people open the dashboard, in the form of a browser's Origin header.
	Origins []string
}

func (c *Config) readDashboard(s *section) {
	get(s, "actions", &c.Dashboard.Actions)
	get(s, "origins", &c.Dashboard.Origins)
	for i, origin := range c.Dashboard.Origins {
		u, err := url.Parse(strings.ToLower(origin))
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.TrimSuffix(u.String(), "/") != u.Scheme+"://"+u.Host {
			s.report("origins", `origins: %q must be http:// or https:// and a host, with no path, as in "https://gpus.example.com"`, origin)
			continue
		}
		// Browsers leave the default port out.
		defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
		c.Dashboard.Origins[i] = u.Scheme + "://" + strings.TrimSuffix(u.Host, defaultPort)
	}
}
