package record

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/meter"
	"countersign/internal/plural"
	"countersign/internal/safe"
)

// run adds what the run has contacted and read.
func (b *builder) run() {
	b.r.HostsUnknown = b.clean(b.Traffic.Unknown)
	if b.Traffic.Source == "" && b.Traffic.Unknown == "" && len(b.Traffic.Hosts) == 0 {
		b.r.HostsUnknown = "no proxy is watching this run"
	}
	hosts := slices.Clone(b.Traffic.Hosts)
	slices.SortFunc(hosts, func(x, y meter.Host) int { return cmp.Or(harm(y)-harm(x), cmp.Compare(x.Name, y.Name)) })
	var unsigned, others []Host
	for _, contacted := range hosts {
		host := Host{Host: contacted, OffList: !b.Boundary.Listed(contacted.Name)}
		if flow, ok := b.Traffic.Flows[contacted.Name]; ok {
			host.Flow, host.OffList = &flow, host.OffList && !flow.Expected
		}
		host.Name = safe.Line(b.hostName(host.Name))
		if host.OffList {
			host.Signed = b.signed(contacted.Name)
			b.bind(contacted.Name, strconv.Itoa(harm(contacted)))
		}
		if host.OffList && !host.Signed {
			unsigned = append(unsigned, host)
		} else {
			others = append(others, host)
		}
	}
	slices.SortStableFunc(others, func(x, y Host) int { return rank(y.OffList) - rank(x.OffList) })
	b.r.Hosts = slices.Concat(unsigned[:min(len(unsigned), maxHosts)], others[:min(len(others), maxHosts)])
	if more := len(hosts) - len(b.r.Hosts); more > 0 {
		b.r.Unknown = append(b.r.Unknown, "The list of hosts leaves out "+plural.Of(more, "more host")+".")
	}

	var secrets []string
	steps := slices.Clone(b.Read)
	slices.SortStableFunc(steps, func(x, y Step) int { return rank(y.Kind == effect.ReadSecret) - rank(x.Kind == effect.ReadSecret) })
	for i, step := range steps {
		if step.Kind == effect.ReadSecret {
			secrets = append(secrets, step.Target)
		}
		if i < maxItems {
			b.r.Read = append(b.r.Read, Step{Kind: step.Kind, Target: b.clean(b.near(step.Target)), Call: b.clean(step.Call)})
		}
	}
	slices.Sort(secrets)
	b.bind(slices.Compact(secrets)...)
}

// hostName redacts what is surely a credential. Many real hosts only look random.
func (b *builder) hostName(name string) string {
	if _, found := safe.Redact(name); slices.ContainsFunc(found, func(category string) bool { return category != safe.Random }) {
		return b.redact(name)
	}
	return name
}

// harm orders hosts: one that was reached is worse than one that wasn't, and worse still if strangers can read it.
func harm(h meter.Host) int {
	return 4*rank(h.Reached > 0) + 2*rank(boundary.Stranger(h.Name)) + rank(h.Reached == 0 && h.Failed > 0)
}

func (b *builder) signed(host string) bool {
	return slices.ContainsFunc(b.Signed, func(signed string) bool { return strings.EqualFold(signed, host) })
}
