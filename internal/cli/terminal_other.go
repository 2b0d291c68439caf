//go:build !linux && !darwin

package cli

import "errors"

func discardInput(int) error { return errors.ErrUnsupported }
