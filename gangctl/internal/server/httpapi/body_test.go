package httpapi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUpdatePastTheSizeLimitIsRefusedThoughItBeginsWell(t *testing.T) {
	read := func(padding int) error {
		body := `{"priority": 60}` + strings.Repeat(" ", padding)
		_, err := readUpdate(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body)))
		return err
	}
	require.NoError(t, read(1))
	require.ErrorContains(t, read(maxBody), "at most 8388608 bytes")
}
