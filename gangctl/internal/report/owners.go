package report

import "time"

// The paths about owners, and about what users do to jobs.
const (
	// RouteIdentity is POSTed to before a submission, so that the controller knows whose token it is. It answers with an Identity.
	RouteIdentity = "/v1/identity"
	// These are POSTed to, with a namespace and an id, and answer with the Job. RouteCancel may also have a cause.
	RouteCancel  = "/v1/job/cancel"
	RoutePause   = "/v1/job/pause"
	RouteResume  = "/v1/job/resume"
	RouteRequeue = "/v1/job/requeue"
	// RouteAnnounceCancel is RouteCancel for a caller who stops the job in Nomad itself, right afterwards. It answers with nothing.
	RouteAnnounceCancel = "/v1/job/announce-cancel"
	// RouteAnnounceScale is the same for a caller who changes a count.
	RouteAnnounceScale = "/v1/job/announce-scale"
)

// LoginHeader carries the caller's login name. It counts only where Nomad has no ACLs.
const LoginHeader = "X-Caravan-Login"

// Identity is who a caller is.
type Identity struct {
	// User is "" for a workload identity, and for a caller who gives no login name where Nomad has no ACLs.
	User string `json:"user"`
	// Unverified says that Nomad has no ACLs, so that User is only what the caller claims.
	Unverified bool `json:"unverified,omitempty"`
	// Accessor is that of the caller's token, if it has one.
	Accessor string `json:"accessor,omitempty"`
}

// Change is something that a user did to a job.
type Change struct {
	Time time.Time `json:"time"`
	// User is "" if that is unknown.
	User string `json:"user"`
	// Action is "cancel", "update", "pause", "resume", "requeue", "scale" or "submit".
	Action string `json:"action"`
	Detail string `json:"detail,omitempty"`
}
