package doctor_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/report"
)

func TestHistory(t *testing.T) {
	database := func(kind, problem string) change {
		return func(c *cluster) { c.health.History = &report.HistoryHealth{Database: kind, Problem: problem} }
	}
	journal := func(backlog int, problem string) change {
		return func(c *cluster) { c.health.Journal = &report.JournalHealth{Backlog: backlog, Problem: problem} }
	}
	// The second controller has a database with an ID, and was last seen some time ago.
	second := func(kind, id string, ago time.Duration) change {
		text, err := json.Marshal(map[string]any{"version": 1, "controllers": []report.ControllerDatabase{
			{Controller: "a", Host: "a", Database: report.Postgres, ID: "first", Seen: time.Now()},
			{Controller: "b", Host: "b", Address: "http://b:1", Database: kind, ID: id, Seen: time.Now().Add(-ago)},
		}})
		require.NoError(t, err)
		return withAnswer("/v1/var/caravan/databases", api.Variable{Items: api.VariableItems{"databases": string(text)}})
	}
	sqlite, postgres := database(report.SQLite, ""), database(report.Postgres, "")
	const fine = "ok: The history is kept in"
	testCheck(t, "history",
		given("an older controller").says(),
		given("SQLite", sqlite, journal(10, "")).says(fine+" SQLite"),
		given("turned off", database(report.NoDatabase, "")).says("note: The history is turned off"),
		given("no disk", database(report.NoDatabase, "there is no data folder")).says("warning: No history is kept, since there is no data folder.*data_dir"),
		given("down", database(report.Postgres, "refused"), journal(12, "history: entries wait")).says("warning: 12 entries wait", "warning: .*fails: refused"),
		given("slow", sqlite, journal(9000, "")).says("warning: 9000 entries wait .* neither fails"),
		given("one database", postgres, second(report.Postgres, "first", 0)).says(fine+" PostgreSQL"),
		given("two databases", postgres, second(report.Postgres, "other", 0)).
			says(`warning: The 2 controllers .*\(a: PostgreSQL with the ID first, b at http://b:1: PostgreSQL with the ID other\).*lead to one database`),
		given("one without the url", postgres, second(report.SQLite, "other", 0)).says(`warning: .*Give b at http://b:1 a history . url`),
		given("one entry", sqlite, journal(1, "webhook: entries wait")).says("warning: 1 entry waits"),
		given("a wrong password", database(report.Postgres, "failed SASL auth (SQLSTATE 28P01)")).says("warning: .*Correct the user and the password"),
		given("a newer schema", database(report.SQLite, history.ErrNewerSchema.Error())).says("warning: .*Upgrade this controller"),
		given("a controller that has gone", postgres, second(report.Postgres, "other", time.Hour)).says(fine),
		given("no right to the list", sqlite, refusing(http.StatusForbidden, "caravan/databases")).says("note: .*not checked", fine),
	)
}
