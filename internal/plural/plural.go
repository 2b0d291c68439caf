// Package plural writes a number with its noun.
package plural

import "fmt"

// Of returns "1 rule" or "2 rules". The noun must be one that takes a plain s.
func Of(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
