// Package supervise owns the processes of a run: it starts them under a keeper, passes on signals,
// and ends them all, from the supervisor or from another process.
//
// The keeper is the command's parent and adopts its orphans. In a confined run it is process 1 of
// the namespace. The supervisor and the keeper each end the run if the other is gone.
package supervise

import (
	"os"
	"path/filepath"

	"countersign/internal/ledger"
	"countersign/internal/meter"
)

// The variables that a run's processes inherit.
const (
	RunVariable      = "COUNTERSIGN_RUN"      // the run's name
	ConfinedVariable = "COUNTERSIGN_CONFINED" // set if the gate is only reached at GateSocket
)

// NamePrefix starts the name of each run.
const NamePrefix = "run-"

// GateSocket is in a confined run's network namespace. It has no file, so nothing can take its place.
const GateSocket = "@countersign"

// Current returns the name of the run that this process is part of, or "".
func Current() string { return os.Getenv(RunVariable) }

// Confined reports whether this process is in a confined run.
func Confined() bool { return os.Getenv(ConfinedVariable) != "" }

// Live is a run that is under way, or whose supervisor was killed. Dir goes when it ends.
type Live struct {
	Name, Dir string
}

// Named returns a run in the gate's state folder, whether or not it exists.
func Named(state, name string) Live {
	return Live{name, filepath.Join(state, "live", filepath.Base(name))}
}

// List returns the runs in the gate's state folder.
func List(state string) (runs []Live) {
	entries, _ := os.ReadDir(filepath.Join(state, "live")) // there is none before the first run
	for _, entry := range entries {
		runs = append(runs, Named(state, entry.Name()))
	}
	return runs
}

// Traffic is where the supervisor keeps what its proxy has counted, for the records.
func (l Live) Traffic() ledger.State[meter.Traffic] {
	return ledger.State[meter.Traffic]{Path: filepath.Join(l.Dir, "traffic.json")}
}

// About is where the supervisor keeps the ledger's entry for the run's start.
func (l Live) About() ledger.State[ledger.Entry] {
	return ledger.State[ledger.Entry]{Path: filepath.Join(l.Dir, "about.json")}
}

// LeakSigned is where the judge notes that a person let the run send to a public place, knowing that it holds a secret.
func (l Live) LeakSigned() ledger.State[bool] {
	return ledger.State[bool]{Path: filepath.Join(l.Dir, "leak.json")}
}

// Scratch is for the files that only the run sees.
func (l Live) Scratch() string { return filepath.Join(l.Dir, "scratch") }
