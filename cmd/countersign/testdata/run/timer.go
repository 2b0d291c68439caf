// Timer prints the median time of a passing hook as a multiple of an empty program's.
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
	const rounds = 500
	hook, err := exec.LookPath("countersign")
	if err != nil {
		log.Fatal(err)
	}
	var times [2][]time.Duration
	for range rounds {
		for i, program := range []string{"./empty", hook} {
			input, _ := os.Open("input")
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
	fmt.Println("ratio", float64(times[1][rounds/2])/float64(times[0][rounds/2]))
}
