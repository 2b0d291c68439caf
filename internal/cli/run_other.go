//go:build !unix

package cli

import (
	"context"
	"errors"

	"countersign/internal/gate"
)

var errNoRun = errors.New("run needs Linux or macOS")

func superviseRun(context.Context, runOptions, []string) error { return errNoRun }

func playRole(string, []string) error { return errNoRun }

func askOutside(question) gate.Decision { return failed(errNoRun) }

func dialogFromInside() error { return errNoRun }

func stopFromInside() error { return errNoRun }
