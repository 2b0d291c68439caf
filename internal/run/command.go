//go:build unix

package run

import (
	"crypto/rand"
	"maps"
	"net"
	"slices"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/config"
	"countersign/internal/confine"
	"countersign/internal/supervise"
)

// environment is variables by their names.
type environment map[string]string

func (e environment) set(variables []string) environment {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		e[name] = value
	}
	return e
}

// command returns the command, pointed at the proxy and, if it is an agent, at the gate.
func (s *supervisor) command(proxy *net.TCPAddr) (c supervise.Command, err error) {
	launch := agent.Launch{Binary: s.Self, Dir: s.Dir, Scratch: s.live.Scratch(), Confined: s.confinement != nil, Env: map[string]string{
		supervise.RunVariable: s.live.Name, "NODE_USE_ENV_PROXY": "1",
	}}
	url := "http://" + proxy.String()
	sandboxer, _ := s.Agent.(agent.Sandboxer)
	switch {
	case launch.Confined:
		launch.Env[supervise.ConfinedVariable], s.env["TMPDIR"] = "1", "/tmp"
		delete(s.env, "XDG_RUNTIME_DIR")
		c.Sockets = s.confinement.sockets
		var caches []string
		caches, c.Links = confine.Caches(s.confinement.cache, config.Home())
		s.env.set(append(caches, confine.GitVariables()...))
	case sandboxer != nil && sandboxer.CanSandbox(): // which sends no password
		launch.ProxyPort = proxy.Port
	default: // other users share this loopback
		s.proxy.Password = rand.Text()
		url = "http://run:" + s.proxy.Password + "@" + proxy.String()
	}
	// These stay out of the agent's arguments, which any user can read, unless they hold no password.
	proxied := map[string]string{}
	for name, value := range map[string]string{"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"} {
		proxied[name], proxied[strings.ToUpper(name)] = value, value
	}
	proxied["npm_config_proxy"], proxied["npm_config_https_proxy"] = url, url // they outrank a proxy in .npmrc
	if maps.Copy(s.env, proxied); s.proxy.Password == "" {
		maps.Copy(launch.Env, proxied)
	}
	maps.Copy(s.env, launch.Env)

	c.Path, c.Args = s.path, s.Argv
	if s.Agent != nil {
		args, err := s.Agent.Launch(launch, s.Argv[1:], s.env)
		if err != nil {
			return c, err
		}
		c.Args = append([]string{s.Argv[0]}, args...)
	}
	for _, name := range slices.Sorted(maps.Keys(s.env)) {
		c.Env = append(c.Env, name+"="+s.env[name])
	}
	return c, nil
}
