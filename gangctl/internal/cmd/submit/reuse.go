package submit

import (
	"context"
	"errors"
	"fmt"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/jobspec"
)

// reusesMembers reports whether the job's members run several tasks. An array of one runs as a plain job, which has no need to.
func (r *request) reusesMembers() bool {
	return r.isArray() && r.gangOptions.hasAny(jobspec.ReuseMembersKey)
}

// findControllers notes where the members of an array that reuses them can ask for their tasks. With ACLs their identity
// may not read the leader's address.
func (r *request) findControllers(ctx context.Context, client *remote.Client) error {
	if !r.reusesMembers() {
		return nil
	}
	// Where none answers, the addresses that the client knows must do.
	if err := client.FindControllers(ctx); err != nil && !errors.Is(err, remote.ErrNoController) {
		return fmt.Errorf("-reuse-members: %w", err)
	}
	r.connection = client.MemberVariables()
	return nil
}
