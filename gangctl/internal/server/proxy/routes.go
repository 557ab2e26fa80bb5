package proxy

import (
	"net/http"
	"strings"

	"caravan/gangctl/internal/jobspec"
)

// A handler answers a call about the job, allocation or evaluation with an ID. If it returns neither an answer nor
// an error, the call passes through.
type handler func(c *call, id string) (*answer, error)

// route is one of Nomad's endpoints that the proxy handles.
type route struct {
	// The path is prefix, an ID and suffix.
	prefix, suffix string
	// Any of these may be nil. write is for PUT and POST, which Nomad treats alike.
	read, write, remove handler
	// namesRegion says that the body of a write can name the region, so its handler must look for itself.
	namesRegion bool
}

const (
	jobPrefix         = "/v1/job/"
	allocPrefix       = "/v1/allocation/"
	clientAllocPrefix = "/v1/client/allocation/"
	evalPrefix        = "/v1/evaluation/"
)

var routes = []route{
	{prefix: "/v1/jobs", write: (*call).register, namesRegion: true},
	{prefix: "/v1/jobs/statuses", read: (*call).jobList, write: (*call).jobList},
	{prefix: "/v1/validate/job", write: (*call).validate, namesRegion: true},
	{prefix: jobPrefix, suffix: "/plan", write: (*call).plan, namesRegion: true},
	{prefix: jobPrefix, suffix: "/revert", write: (*call).revert, namesRegion: true},
	{prefix: jobPrefix, suffix: "/scale", read: onHeldJob((*call).scaleStatus), write: (*call).scale},
	{prefix: jobPrefix, suffix: "/versions", read: (*call).versions},
	{prefix: jobPrefix, suffix: "/allocations", read: onHeldJob((*call).jobAllocationsForUI)},
	{prefix: jobPrefix, suffix: "/evaluations", read: onHeldJob((*call).jobEvaluations)},
	{prefix: jobPrefix, suffix: "/summary", read: onHeldJob((*call).summary)},
	{prefix: jobPrefix, suffix: "/deployment", read: onHeldJob(withoutDeployments(nil))},
	{prefix: jobPrefix, suffix: "/deployments", read: onHeldJob(withoutDeployments([]any{}))},
	{prefix: jobPrefix, read: (*call).job, write: (*call).register, remove: (*call).stop, namesRegion: true},
	{prefix: evalPrefix, suffix: "/allocations", read: patiently((*call).evaluationAllocations)},
	{prefix: evalPrefix, read: patiently((*call).evaluation)},
	{prefix: allocPrefix, read: (*call).allocationForUI},
	{prefix: clientAllocPrefix, suffix: "/signal", write: (*call).signal},
	{prefix: clientAllocPrefix, suffix: "/restart", write: (*call).restart},
}

// match returns the ID in a path, if that is the route's. Like Nomad, it goes by the path with its escapes undone.
func (r *route) match(path string) (id string, matches bool) {
	rest, hasPrefix := strings.CutPrefix(path, r.prefix)
	id, hasSuffix := strings.CutSuffix(rest, r.suffix)
	switch {
	case !hasPrefix || !hasSuffix:
		return "", false
	case r.prefix == jobPrefix:
		// A job's ID may have slashes, so the rest of the path is one only if it ends like none of Nomad's routes.
		return id, r.suffix != "" || !strings.Contains(id, "/") || !jobspec.IDClashesWithRoute(id)
	case strings.HasSuffix(r.prefix, "/"):
		return id, !strings.Contains(id, "/")
	}
	return "", id == ""
}

// handle returns the proxy's answer to a request, or nil if that is to pass through.
func (p *Proxy) handle(r *http.Request, body []byte) (*answer, error) {
	for i := range routes {
		route := &routes[i]
		id, matches := route.match(r.URL.Path)
		if !matches {
			continue
		}
		c := &call{Proxy: p, request: r, body: body, query: r.URL.Query()}
		var serve handler
		switch r.Method {
		case http.MethodGet:
			if !c.fromCommand() {
				serve = route.read
			}
		case http.MethodPut, http.MethodPost:
			serve = route.write
		case http.MethodDelete:
			serve = route.remove
		}
		if serve == nil || r.Header.Get("Upgrade") != "" && r.Method == http.MethodGet {
			return nil, nil
		}
		if !route.namesRegion || r.Method == http.MethodGet || r.Method == http.MethodDelete {
			if ours, err := c.inOurRegion(c.query.Get("region")); !ours {
				return nil, err
			}
		}
		return serve(c, id)
	}
	return nil, nil
}
