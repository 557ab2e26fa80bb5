package harness

import (
	"testing"

	"caravan/internal/postgrestest"
)

// Postgres starts a PostgreSQL server that ends with the test. Its Config goes into ControllerSpec.Config.
func Postgres(t testing.TB) *postgrestest.Server {
	t.Helper()
	return postgrestest.Start(t)
}
