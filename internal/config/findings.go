package config

import (
	"errors"
	"fmt"
	"strings"
)

// AcceptedFinding is a team's decision to live with one rule in one region.
type AcceptedFinding struct {
	Region string `toml:"region"` // "*" is every region
	Rule   string `toml:"rule"`   // as a report prints it
	Reason string `toml:"reason"`
}

func validateAccepted(list []AcceptedFinding) error {
	for _, a := range list {
		if a.Region == "" || a.Rule == "" {
			return errors.New(`each [[accept]] needs a region (or "*") and a rule, as check prints them`)
		}
		if strings.TrimSpace(a.Reason) == "" {
			return fmt.Errorf("an [[accept]] for %q has no reason; say why the risk is worth taking", a.Region)
		}
	}
	return nil
}
