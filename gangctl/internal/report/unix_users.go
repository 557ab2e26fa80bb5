package report

// UnixUsersHealth describes how a controller has tasks run as their owners.
type UnixUsersHealth struct {
	// PublicKey is what each node's user_proof_keys must list.
	PublicKey string `json:"public_key"`
	// AllowDispatch is the config's setting of that name.
	AllowDispatch bool `json:"allow_dispatch,omitempty"`
}
