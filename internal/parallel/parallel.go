// Package parallel spreads work over the cores.
package parallel

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Each calls f with each number below n, on every core. A panic in f reaches the caller.
func Each(n int, f func(int)) {
	var next atomic.Int64
	var failure atomic.Pointer[string]
	work := func() {
		defer func() {
			if r := recover(); r != nil {
				failure.CompareAndSwap(nil, new(fmt.Sprintf("%v\n%s", r, debug.Stack())))
			}
		}()
		for i := next.Add(1); i <= int64(n); i = next.Add(1) {
			f(int(i - 1))
		}
	}
	var wg sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0), 4) - 1 { // the work shares caches, at which more would only wait
		wg.Go(work)
	}
	work()
	wg.Wait()
	if text := failure.Load(); text != nil {
		panic(*text)
	}
}
