package server

import (
	"net/http"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/time/rate"

	"countersign/internal/approval"
)

// Calls a second, at one replica. A caller who has been quiet may make burstSeconds' worth at once.
const (
	addressRate  = 100
	tokenRate    = 1000
	burstSeconds = 10
	maxBuckets   = 20_000
)

// throttle limits the rate of calls, before the database is asked anything. A token that has been
// admitted has an allowance of its own, so a flood from its holder's address doesn't shut them out.
type throttle struct {
	mu                sync.Mutex
	addresses, tokens buckets
}

// allow counts a call, and reports whether it is within the limit.
func (t *throttle) allow(address, secret string) bool {
	token := approval.Hash(secret)
	t.mu.Lock()
	defer t.mu.Unlock()
	if bucket := t.tokens.find(token); bucket != nil {
		return bucket.Allow()
	}
	return t.addresses.open(address, addressRate).Allow()
}

// admitted gives a token its own allowance.
func (t *throttle) admitted(secret string) {
	token := approval.Hash(secret)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tokens.open(token, tokenRate)
}

// buckets keeps two generations, so it forgets only a caller who was silent while maxBuckets others called.
type buckets struct {
	recent, older map[string]*rate.Limiter
}

func (b *buckets) find(key string) *rate.Limiter {
	if b.recent[key] == nil && b.older[key] != nil {
		b.keep(key, b.older[key])
	}
	return b.recent[key]
}

func (b *buckets) open(key string, perSecond int) *rate.Limiter {
	if b.find(key) == nil {
		b.keep(key, rate.NewLimiter(rate.Limit(perSecond), perSecond*burstSeconds))
	}
	return b.recent[key]
}

func (b *buckets) keep(key string, bucket *rate.Limiter) {
	if b.recent == nil || len(b.recent) == maxBuckets {
		b.older, b.recent = b.recent, map[string]*rate.Limiter{}
	}
	b.recent[key] = bucket
}

// address returns where a call comes from. An IPv6 network counts as one address, since one host has all of it.
func (s *Server) address(r *http.Request) string {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // those that have none share an allowance
	addr := peer.Addr()
	if s.config.BehindProxy {
		// The proxy wrote the last entry. Any before it are the caller's own words.
		hops := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
		last := strings.TrimSpace(hops[strings.LastIndexByte(hops, ',')+1:])
		if forwarded, err := netip.ParseAddr(last); err == nil {
			addr = forwarded
		}
	}
	if addr = addr.Unmap(); addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
	return addr.String()
}
