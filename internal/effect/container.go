package effect

import (
	"slices"
	"strings"

	"countersign/internal/glob"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// container is one that a call starts. What changes in it is lost to nobody, except in its mounts.
type container struct{ mounts []mount }

// mount is a folder of this machine, or else a named volume, as a container sees it.
type mount struct{ inside, outside string }

// inContainer moves into the container that the command starts, if it starts one, and returns what runs there.
func (s site) inContainer(args []string) (site, []string) {
	if dir, ok := s.inv.value("-w", "--workdir"); ok {
		s.dir = dir
	}
	if program, ok := s.inv.value("--entrypoint"); ok && program != "" {
		args = append([]string{program}, args...)
	}
	if !wordlist.Has("docker podman nerdctl", s.inv.program) || !wordlist.Has(s.program, "run") || wordlist.Has(s.program, "compose") || s.inv.has("--volumes-from") {
		return s, args
	}
	s.container = &container{}
	for _, o := range s.inv.options {
		parts := strings.Split(o.value, ":")
		if o.name == "--mount" {
			parts = []string{"", ""}
			for field := range strings.SplitSeq(o.value, ",") {
				if key, value, _ := strings.Cut(field, "="); wordlist.Has("source src", key) {
					parts[0] = value
				} else if wordlist.Has("target dst destination", key) {
					parts[1] = value
				}
			}
		}
		if wordlist.Has("-v --volume --mount", o.name) && len(parts) > 1 {
			m := mount{inside: parts[1]}
			if strings.IndexAny(parts[0], "./"+shell.Any) == 0 {
				m.outside = shell.Join(s.cmd.Dir, parts[0])
			}
			s.container.mounts = append(s.container.mounts, m)
		}
	}
	return s, args
}

// mounted returns to this machine for a path in a container that is really here.
func (s site) mounted(name string) (site, string) {
	if s.container == nil || isStream(name) {
		return s, name
	}
	file := shell.Join(s.dir, name)
	for _, m := range s.container.mounts {
		if m.outside != "" && glob.Under(m.inside, file) {
			s.elsewhere, s.container = "", nil
			return s, m.outside + strings.TrimPrefix(file, strings.TrimSuffix(m.inside, "/"))
		}
	}
	return s, name
}

// lasts reports whether a change to a file on another machine, or in a container, matters to anyone.
func (s site) lasts(file string) bool {
	if s.container == nil {
		return !strings.HasPrefix(file, "/tmp/")
	}
	// Where the image starts isn't known, so a relative path may be in any mount.
	return slices.ContainsFunc(s.container.mounts, func(m mount) bool {
		return glob.Under(m.inside, file) || glob.Under(fixedPart(file), m.inside) || strings.HasPrefix(file, "/~") || !shell.Known(file)
	})
}

// refineDocker sees a build whose output is a push, and a change to the containers of a production machine.
func refineDocker(s site) bool {
	if output, _ := s.inv.value("-o", "--output"); strings.Contains(output, "type=registry") || strings.Contains(output, "push=true") {
		s.add(Irreversible, s.target, Publish)
	}
	context, _ := s.inv.value("-c", "--context")
	if verb := s.program[strings.LastIndexByte(s.program, ' ')+1:]; s.boundary.Production(context) && wordlist.Has("up down run rm start stop restart kill", verb) {
		s.add(Change, context, "")
	}
	return false
}
