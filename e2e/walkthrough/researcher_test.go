package walkthrough_test

import (
	"path/filepath"
	"testing"

	"caravan/e2e/harness"
)

func TestResearcherWalkthrough(t *testing.T) {
	t.Parallel()
	harness.TakeSlot(t)
	home := harness.TempDir(t)
	reader{
		dir:     home,
		env:     []string{"LC_ALL=C"},
		replace: []string{"/tmp/caravan", filepath.Join(home, "caravan")},
	}.follow(t, "docs/researcher-walkthrough.md")
}
