package config

// Run is how a run is confined. Only the user's file counts, since a run can write the project's.
type Run struct {
	Writable    []string `toml:"writable"`     // more folders that it may write, or sockets that it may use
	ClosedPorts []uint16 `toml:"closed_ports"` // more ports of this machine's loopback that it can't reach
}
