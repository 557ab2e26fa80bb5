package httpapi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestUpdatePastTheSizeLimitIsRefusedThoughItBeginsWell(t *testing.T) {
	read := func(padding int) error {
		body := `{"priority": 60}` + strings.Repeat(" ", padding)
		_, err := readUpdate(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body)))
		return err
	}
	if err := read(1); err != nil {
		t.Fatal(err)
	}
	if err := read(maxBody); err == nil || !strings.Contains(err.Error(), "at most 8388608 bytes") {
		t.Errorf("got %v, want an error that names the limit", err)
	}
}
