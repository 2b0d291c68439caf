package server

import "net/http"

// Handler lets a test call the server with no connection, one call at a time, and at any rate.
func (s *Server) Handler() http.Handler {
	routes := s.routes()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.throttle = throttle{}
		routes.ServeHTTP(w, r)
	})
}
