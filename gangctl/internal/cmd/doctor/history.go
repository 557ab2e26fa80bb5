package doctor

import (
	"context"

	"caravan/gangctl/internal/report"
)

func (e *checker) checkHistory(context.Context, report.Health) {}
