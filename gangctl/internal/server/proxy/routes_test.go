package proxy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPathsAreReadAsNomadReadsThem(t *testing.T) {
	for path, want := range map[string]string{
		"/v1/jobs":                       "/v1/jobs||",
		"/v1/jobs/parse":                 "",
		"/v1/job/":                       "/v1/job/||",
		"/v1/job/a/b":                    "/v1/job/|a/b|",
		"/v1/job/plan":                   "/v1/job/|plan|",
		"/v1/job/a/plan/plan":            "/v1/job/|a/plan|/plan",
		"/v1/job/a/dispatch":             "",
		"/v1/job/a/dispatch-1-2":         "/v1/job/|a/dispatch-1-2|",
		"/v1/job/a/versions/v1/tag":      "",
		"/v1/job/..":                     "/v1/job/|..|",
		"/v1/evaluation/e/allocations":   "/v1/evaluation/|e|/allocations",
		"/v1/allocation/a/stop":          "",
		"/v1/client/allocation/a/signal": "/v1/client/allocation/|a|/signal",
	} {
		got := ""
		for _, route := range routes {
			if id, matches := route.match(path); matches {
				got = route.prefix + "|" + id + "|" + route.suffix
				break
			}
		}
		assert.Equal(t, want, got, path)
	}
}

func TestAReplacedFieldGoesInEverySpelling(t *testing.T) {
	body, err := withFields([]byte(`{"job": 1, "JOB": 2, "preservecounts": true, "Index": 18446744073709551615} trailing`),
		object{"Job": 3, "PreserveCounts": nil})
	require.NoError(t, err)
	assert.Equal(t, `{"Index":18446744073709551615,"Job":3}`, string(body))
}

func TestWarningsJoinNomadsList(t *testing.T) {
	assert.Equal(t, "1 warning:\n\n* Caravan: a b", joinWarnings("", []string{"a\nb"}))
	assert.Equal(t, "3 warnings:\n\n* Group \"g\" has warnings:\n\t* inner\n* Caravan: a\n* Caravan: b",
		joinWarnings("1 warning:\n\n* Group \"g\" has warnings:\n\t* inner\n\n", []string{"a", "b"}))
}
