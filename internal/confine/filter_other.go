//go:build !linux

package confine

import "errors"

// Filter fails, since confinement is built on Linux's namespaces.
func Filter() ([]byte, error) { return nil, errors.New("confinement needs Linux") }
