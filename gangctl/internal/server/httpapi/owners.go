package httpapi

import "net/http"

func (s *Server) addOwnerRoutes(*http.ServeMux) {}
