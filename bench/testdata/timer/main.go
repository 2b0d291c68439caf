// Timer gives a hook the call in a file, and prints its median time in ms, and as a multiple of an empty program's.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"time"
)

func main() {
	const rounds = 200
	var times [2][]time.Duration
	for range rounds {
		for i, program := range []string{"empty", "countersign"} {
			input, _ := os.Open(os.Args[1])
			cmd, began := exec.Command(program, "hook"), time.Now()
			if cmd.Stdin = input; cmd.Run() != nil {
				log.Fatal("the hook didn't pass the call")
			}
			times[i] = append(times[i], time.Since(began))
			input.Close()
		}
	}
	slices.Sort(times[0])
	slices.Sort(times[1])
	fmt.Println(times[1][rounds/2].Seconds()*1000, float64(times[1][rounds/2])/float64(times[0][rounds/2]))
}
