package httpapi

import "net/http"

// History is what the routes of the history need.
type History struct{}

func (s *Server) addHistoryRoutes(*http.ServeMux) {}
