package claude

import "testing"

// LimitFolders lowers maxFolders for one test, which must not be parallel.
func LimitFolders(t *testing.T, n int) {
	old := maxFolders
	maxFolders = n
	t.Cleanup(func() { maxFolders = old })
}
