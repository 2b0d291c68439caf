//go:build !unix

package supervise

// Stop has nothing to end, since no run starts on this system.
func (Live) Stop(bool) []string { return nil }

// Supervised is false, for the same reason.
func (Live) Supervised() bool { return false }
