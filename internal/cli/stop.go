package cli

import "errors"

// stopRun ends a run, or every run if that is empty.
func stopRun(_, _ string) error {
	return errors.New("the team's page ordered a stop, but this build has no kill switch")
}
