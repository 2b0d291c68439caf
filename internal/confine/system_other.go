//go:build !linux

package confine

import "errors"

// Filter fails, since confinement is built on Linux's namespaces.
func Filter() ([]byte, error) { return nil, errors.New("confinement needs Linux") }

// ShutSockets has nothing to do, since no run is confined.
func ShutSockets([]string) error { return nil }
