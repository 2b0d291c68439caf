package gate

import (
	"fmt"
	"os"
	"testing"
	"time"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/ledger"
)

func TestManyRunsCanFloodTheInbox(t *testing.T) {
	var b inbox
	for i := range maxPending {
		if b.flooded("new") {
			t.Fatalf("flooded by %d", i)
		}
		b.Requests = append(b.Requests, &Request{Entry: ledger.Entry{Run: fmt.Sprint(i)}})
	}
	if !b.flooded("new") {
		t.Error("not flooded")
	}
}

func TestWhatARunKeepsIsBounded(t *testing.T) {
	g, root := &Gate{Dir: t.TempDir()}, t.TempDir()
	c := &Call{Run: "run", Scene: Scene{Boundary: &boundary.Boundary{Root: root}}}
	for i := range maxMade + 1 {
		c.Scene.Label.Effects = []effect.Effect{{Kind: effect.Write, Target: fmt.Sprint(root, "/", i), Creates: true}}
		g.noteMade(c)
	}
	file := g.madeFile(c.Run)
	if own, err := file.Load(); err != nil || len(own) != maxMade || !own[root+"/0"].IsZero() {
		t.Errorf("it keeps %d files: %v", len(own), err)
	}
	old := time.Now().Add(-runLife - time.Hour)
	if err := os.Chtimes(file.Path, old, old); err != nil {
		t.Fatal(err)
	}
	g.forgetOldRuns()
	if left, _ := os.ReadDir(g.Dir + "/runs"); len(left) > 0 {
		t.Errorf("an old run leaves %v", left)
	}
}

func TestRefusalsFloodOnlyTheirOwnRun(t *testing.T) {
	var b inbox
	for i := range maxRefusalsOfRun {
		if b.flooded("run") {
			t.Fatalf("flooded by %d", i)
		}
		b.Requests = append(b.Requests, &Request{Entry: ledger.Entry{Run: "run", Outcome: ledger.Refused}})
	}
	if !b.flooded("run") || b.flooded("other") {
		t.Errorf("flooded: %v, and the other run: %v", b.flooded("run"), b.flooded("other"))
	}
}
