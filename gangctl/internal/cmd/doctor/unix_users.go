package doctor

import (
	"context"

	"caravan/gangctl/internal/report"
)

func (e *checker) checkUnixUsers(context.Context, []node, *report.UnixUsersHealth) {}
