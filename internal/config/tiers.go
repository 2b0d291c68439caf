package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// TierNames are in order of cost.
var TierNames = []string{"pass", "sign", "cosign", "forbid"}

// defaultTiers lists, for each tier, the reasons for holding a call that get it unless a user says otherwise.
var defaultTiers = []string{
	"unknown",
	"commit push discard credentials unresolved change outside post infrastructure",
	"off-list irreversible policy leak production",
}

// Tier returns the tier for a reason. One that can't be configured is forbidden.
func Tier(tiers map[string]string, reason string) string {
	if tier, ok := tiers[reason]; ok {
		return tier
	}
	for i, reasons := range defaultTiers {
		if slices.Contains(strings.Fields(reasons), reason) {
			return TierNames[i]
		}
	}
	return "forbid"
}

func rank(tier string) int { return slices.Index(TierNames, tier) }

// Lowered returns the reasons whose tiers are below their defaults, in order.
func Lowered(tiers map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(tiers)), func(reason string) bool { return rank(tiers[reason]) >= rank(Tier(nil, reason)) })
}

func validateTiers(tiers map[string]string) error {
	for _, reason := range slices.Sorted(maps.Keys(tiers)) {
		if Tier(nil, reason) == "forbid" {
			return fmt.Errorf("gate.tiers has no %q; use one of: %s", reason, strings.Join(defaultTiers, " "))
		}
		tiers[reason] = strings.ToLower(tiers[reason])
		if rank(tiers[reason]) < 0 {
			return fmt.Errorf("gate.tiers.%s must be one of: %s", reason, strings.Join(TierNames, " "))
		}
	}
	return nil
}
