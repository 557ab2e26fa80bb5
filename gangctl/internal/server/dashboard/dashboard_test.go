package dashboard

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func request(nomad, method, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	New(nomad).ServeHTTP(w, httptest.NewRequest(method, path, nil))
	return w
}

func TestServesOnlyItsFilesAndOnlyToRead(t *testing.T) {
	require.Equal(t, "ui/", request("", http.MethodGet, "/").Header().Get("Location"))
	page := request("", http.MethodGet, "/ui/")
	require.Contains(t, page.Body.String(), "app.js")
	require.Contains(t, page.Header().Get("Content-Security-Policy"), "default-src 'none'")
	require.Contains(t, request("", http.MethodGet, "/ui/app.js").Header().Get("Content-Type"), "javascript")
	require.Equal(t, http.StatusNotFound, request("", http.MethodGet, "/v1/nothing").Code)
	require.Equal(t, http.StatusMethodNotAllowed, request("", http.MethodPost, "/ui/").Code)
}

func TestLinksToNomadAreWebAddressesWithoutCredentials(t *testing.T) {
	for address, want := range map[string]string{
		"https://user:secret@nomad.example:4646/?token=x": "https://nomad.example:4646",
		"unix:///run/nomad.sock":                          "",
		"javascript:alert(1)":                             "",
	} {
		require.JSONEq(t, `{"nomad": "`+want+`"}`, request(address, http.MethodGet, "/ui/settings.json").Body.String())
	}
}
