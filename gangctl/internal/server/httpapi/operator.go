package httpapi

import (
	"context"
	"net/http"

	"caravan/gangctl/internal/nomad"
)

const operates = `operator = "write", or a management token`

// requireOperator fails unless the caller is an operator. Where Nomad has no ACLs, everybody is.
func (s *Server) requireOperator(r *http.Request) error {
	err := s.inCallersName(r, func(ctx context.Context, client *nomad.Client) error { return client.MayOperate(ctx) })
	return explainDenial(err, operates)
}
