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
func (s *supervisor) command(proxy *net.TCPAddr) (supervise.Command, error) {
	c := supervise.Command{Path: s.path, Args: s.Argv}
	launch := agent.Launch{Binary: s.Self, Dir: s.Dir, Scratch: s.live.Scratch(), Confined: s.confinement != nil}
	launch.Env = map[string]string{supervise.RunVariable: s.live.Name, "NODE_USE_ENV_PROXY": "1"}
	switch {
	case launch.Confined:
		maps.Copy(launch.Env, proxyVariables(proxy.String()))
		launch.Env[supervise.ConfinedVariable] = "1"
		caches, links := confine.Caches(s.confinement.cache, config.Home())
		s.env.set(slices.Concat(caches, confine.GitVariables(), []string{"TMPDIR=/tmp"}))
		delete(s.env, "XDG_RUNTIME_DIR")
		c.Links, c.Sockets = links, s.confinement.sockets
	case s.ownSandbox(): // which sends no password
		maps.Copy(launch.Env, proxyVariables(proxy.String()))
		launch.ProxyPort = proxy.Port
	default:
		// Other users share this loopback. They can read the agent's arguments, where launch.Env may end up.
		s.proxy.Password = rand.Text()
		maps.Copy(s.env, proxyVariables("run:"+s.proxy.Password+"@"+proxy.String()))
	}
	maps.Copy(s.env, launch.Env)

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

func proxyVariables(address string) map[string]string {
	url := "http://" + address
	variables := map[string]string{"npm_config_proxy": url, "npm_config_https_proxy": url} // they outrank a proxy in .npmrc
	for name, value := range map[string]string{"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"} {
		variables[name], variables[strings.ToUpper(name)] = value, value
	}
	return variables
}
