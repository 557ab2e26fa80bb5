package httpapi

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/report"
)

// This file keeps web pages from doing what their viewers haven't asked for. Browsers set the two headers below, and
// no page can. Other programs send neither.
const (
	originHeader = "Origin"
	siteHeader   = "Sec-Fetch-Site"
)

// unlistedHeader has the origin of a page that is known only by a host name which the config doesn't list. Another site can
// point its own name at our address, and then passes for our own origin. Only a token that Nomad checks tells them apart.
const unlistedHeader = "X-Caravan-Unlisted-Origin"

const howToList = "list it under origins in the dashboard block of the controller's config"

// isPagesChange reports whether a request comes from a web page, and could change something.
func isPagesChange(r *http.Request) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead && r.Header.Get(originHeader)+r.Header.Get(siteHeader) != ""
}

func hostname(host string) string { return (&url.URL{Host: host}).Hostname() }

func isLoopback(host string) bool {
	name := hostname(host)
	return name == "localhost" || strings.HasSuffix(name, ".localhost") || net.ParseIP(name).IsLoopback()
}

func hostOf(origin string) string {
	_, host, _ := strings.Cut(origin, "://")
	return host
}

// refuseOtherSites fails for a request that a page of another site has sent. One in doubt gets the unlistedHeader.
func (s *Server) refuseOtherSites(r *http.Request) error {
	origins, origin := s.DashboardConfig().Origins, r.Header.Get(originHeader)
	isListed := func(listed string) bool { return strings.EqualFold(hostname(hostOf(listed)), hostname(r.Host)) }
	switch host := hostOf(origin); {
	case s.Loopback && !isLoopback(r.Host) && !slices.ContainsFunc(origins, isListed):
		return errorf(http.StatusMisdirectedRequest, "this controller answers only to a loopback address; for a reverse proxy's address, %s", howToList)
	case !isPagesChange(r), slices.Contains(origins, origin):
	case new(http.CrossOriginProtection).Check(r) != nil:
		return errorf(http.StatusForbidden, "a page of another site may change nothing here; if %s is the dashboard's own address, %s", origin, howToList)
	case origin != "" && !isLoopback(host) && net.ParseIP(hostname(host)) == nil:
		r.Header.Set(unlistedHeader, origin)
	}
	return nil
}

// vouchForOrigin is for a request that has passed refuseOtherSites, and goes on to the leader under another host name.
func vouchForOrigin(r *http.Request) {
	if isPagesChange(r) {
		r.Header.Del(originHeader)
		r.Header.Set(siteHeader, "same-origin")
	}
}

// whyNoActions returns "" if a page may change jobs for the caller.
func (s *Server) whyNoActions(acls bool, r *http.Request) string {
	switch on := s.DashboardConfig().Actions; {
	case on != nil && !*on:
		return "the operator has turned the dashboard's actions off"
	case on == nil && !acls:
		return "Nomad has no ACLs, so the dashboard's actions are off unless the controller's config has dashboard { actions = true }"
	case !acls && r.Header.Get(unlistedHeader) != "":
		return fmt.Sprintf("Nomad has no ACLs, so a page at %s may change nothing; if that is the dashboard's own address, %s", r.Header.Get(unlistedHeader), howToList)
	case acls && token(r) == "":
		return "the dashboard's actions need your own Nomad token"
	}
	return ""
}

// checkActions fails for a page's change while those are off.
func (s *Server) checkActions(c *loop.Controller, r *http.Request) error {
	if !isPagesChange(r) {
		return nil
	}
	current, err := c.State(r.Context())
	if err != nil {
		return err
	}
	if why := s.whyNoActions(current.Directory.ACLs, r); why != "" {
		return errorf(http.StatusForbidden, "%s", why)
	}
	return nil
}

func (s *Server) viewer(c *loop.Controller, r *http.Request) (any, error) {
	current, err := c.State(r.Context())
	if err != nil {
		return nil, err
	}
	caller, err := s.caller(c, r)
	return report.Viewer{Identity: caller, ACLs: current.Directory.ACLs, WhyNoActions: s.whyNoActions(current.Directory.ACLs, r)}, err
}
