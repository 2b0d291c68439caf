// Package bench times the built binary as users call it, beside an empty Go program and any peers.
// docs/performance.md says how to run it, and has the figures.
package bench
