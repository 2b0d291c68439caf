// Empty is the yardstick: what any Go program costs to start.
package main

func main() {}
