// Package dashboard serves the web pages of the controller. The files hold no data:
// the browser asks the controller's API for it, with the user's own Nomad token.
package dashboard

import (
	"embed"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
)

//go:embed ui
var files embed.FS

// policy lets the pages load and call only their own origin, and never parse text as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// New returns the handler of / and /ui/. Links to Nomad's UI start with nomadAddress, and are
// left out unless that is an HTTP or HTTPS URL.
func New(nomadAddress string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "ui/") // Relative, for a proxy that adds a prefix.
		w.WriteHeader(http.StatusFound)
	})
	mux.Handle("GET /ui/", http.FileServerFS(files))
	mux.HandleFunc("GET /ui/settings.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]string{"nomad": linkBase(nomadAddress)}) // It fails only if the caller has disconnected.
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-cache")
		mux.ServeHTTP(w, r)
	})
}

// linkBase returns an HTTP or HTTPS address without any credentials in it, and "" for other text.
func linkBase(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	return strings.TrimSuffix((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String(), "/")
}
