package nomadtest

import (
	"net/http"

	"github.com/hashicorp/nomad/api"
)

// accessorOf returns the accessor of a request's token, or "".
func (n *Nomad) accessorOf(r *http.Request) string {
	return n.Tokens[r.Header.Get("X-Nomad-Token")].AccessorID
}

// tokenSelf answers every read about ACLs as one of the caller's own token.
func (n *Nomad) tokenSelf(r *http.Request) answer {
	if n.Tokens == nil {
		return ok(api.ACLToken{AccessorID: "acls-disabled"})
	}
	if token, found := n.Tokens[r.Header.Get("X-Nomad-Token")]; found {
		return ok(token)
	}
	return notFound()
}
