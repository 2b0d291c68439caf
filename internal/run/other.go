//go:build !unix

package run

import (
	"context"
	"errors"
	"time"

	"countersign/internal/gate"
)

var errNoRun = errors.New("run needs Linux or macOS")

// Supervise fails, as does all else here: no run starts on this system.
func Supervise(context.Context, Options) (int, error) { return Failed, errNoRun }

// Play fails.
func Play(string, []string, Judge) error { return errNoRun }

// Ask fails.
func Ask(Question, time.Duration) gate.Decision { return unasked(errNoRun) }

// HandOverDialog fails.
func HandOverDialog() error { return errNoRun }

// StopFromInside fails.
func StopFromInside() error { return errNoRun }
