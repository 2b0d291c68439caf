package server

import "net/http"

// Handler lets a test call the server with no connection.
func (s *Server) Handler() http.Handler { return s.routes() }
