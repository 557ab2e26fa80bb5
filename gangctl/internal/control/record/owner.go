package record

import "time"

// Owner is whom a run belongs to. It is empty in the record of an older release.
type Owner struct {
	User string `json:"user"`
	// Unverified says that Nomad has no ACLs, so that User is only what the submitter claimed.
	Unverified bool `json:"unverified,omitempty"`
}

// Change is something that a user did to a run.
type Change struct {
	Time time.Time `json:"time"`
	User string    `json:"user,omitempty"`
	// Action is "cancel", "update", "pause", "resume", "requeue" or "submit".
	Action string `json:"action"`
	Detail string `json:"detail,omitempty"`
}
