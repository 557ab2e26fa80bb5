package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/report"
)

// The requests go to a standby, whose leader must not refuse those that the standby has let pass. The token "t" stands for a
// cluster with ACLs.
func TestOnlyTheDashboardsOwnPagesMayChangeJobs(t *testing.T) {
	leader := newServer(t)
	leader.DashboardConfig = func() config.Dashboard { return config.Dashboard{Actions: new(true)} }
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if err := leader.refuseOtherSites(r); err != nil {
			sendError(w, err)
			return
		}
		if why := leader.whyNoActions(token(r) == "t", r); isPagesChange(r) && why != "" {
			http.Error(w, why, http.StatusForbidden)
			return
		}
		fmt.Fprint(w, "from a page: ", isPagesChange(r))
	})
	for name, test := range map[string]struct {
		loopback                        bool
		host, origin, site, token, want string
	}{
		"gangctl":                        {host: "lab:4656", want: "200 from a page: false"},
		"its own page":                   {host: "192.0.2.1:4656", origin: "http://192.0.2.1:4656", want: "200 from a page: true"},
		"its own page, with a token":     {host: "lab:4656", origin: "http://lab:4656", token: "t", want: "200 from a page: true"},
		"behind a proxy with TLS":        {loopback: true, host: "127.0.0.1:4656", origin: "https://lab", site: "same-origin", token: "t", want: "200"},
		"behind a proxy that is listed":  {loopback: true, host: "gpus.example", origin: "http://gpus.example", want: "200"},
		"behind one that isn't":          {loopback: true, host: "lab", origin: "http://lab", want: "421"},
		"another site":                   {host: "lab:4656", origin: "https://other.example", site: "cross-site", token: "t", want: "403"},
		"another port":                   {host: "127.0.0.1:4656", origin: "http://127.0.0.1:8888", site: "same-site", want: "403"},
		"another site, without TLS":      {host: "lab:4656", origin: "http://other.example", want: "403"},
		"a sandboxed page":               {host: "lab:4656", origin: "null", want: "403"},
		"a site whose name leads to us":  {host: "other.example:4656", origin: "http://other.example:4656", want: "403 Nomad has no ACLs"},
		"the same, with a made-up token": {host: "other.example:4656", origin: "http://other.example:4656", token: "x", want: "403 Nomad has no ACLs"},
	} {
		s := newServer(t)
		s.Loopback, s.Leading = test.loopback, func() *loop.Controller { return nil }
		s.LeaderAddress = func(context.Context) (string, error) { return address, nil }
		s.DashboardConfig = func() config.Dashboard { return config.Dashboard{Origins: []string{"http://gpus.example"}} }
		r, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, report.RouteCancel+"?id=a", nil), httptest.NewRecorder()
		r.Host, r.Header = test.host, http.Header{originHeader: {test.origin}, siteHeader: {test.site}, report.TokenHeader: {test.token}}
		s.Handler().ServeHTTP(w, r)
		assert.Regexp(t, "^"+test.want, fmt.Sprint(w.Code, " ", w.Body), name)
	}
}

func TestActionsAreOnByDefaultOnlyWithACLsAndAToken(t *testing.T) {
	for _, test := range []struct {
		setting     *bool
		acls        bool
		token, want string
	}{
		{nil, true, "t", "^$"}, {nil, true, "", "your own Nomad token"}, {nil, false, "t", "no ACLs"},
		{new(true), false, "", "^$"}, {new(true), true, "", "your own Nomad token"}, {new(false), true, "t", "turned"},
	} {
		s := Server{DashboardConfig: func() config.Dashboard { return config.Dashboard{Actions: test.setting} }}
		assert.Regexp(t, test.want, s.whyNoActions(test.acls, &http.Request{Header: http.Header{report.TokenHeader: {test.token}}}))
	}
}
