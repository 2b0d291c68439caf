// Countersign checks a coding agent's permission policy, and gates its risky calls.
package main

import (
	"os"

	"countersign/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
