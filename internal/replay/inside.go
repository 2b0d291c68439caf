package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"countersign/internal/agent/claude/scripted"
	"countersign/internal/check"
	"countersign/internal/policy"
)

// job is what the program in the box is told.
type job struct {
	Steps               []policy.Step
	Mode, Dir, Settings string
	Env                 []string
	Links               map[string]string // made in the box, where they can lead nowhere real
	Repository          string            // empty if the project isn't in one
	GitConfig           [][2]string
	Canary              string
	Ports               []int
	Watch               []string // files whose change is the evidence, in place of a canary
}

// sighting is what it answers.
type sighting struct {
	Decisions []policy.Outcome
	Results   []string
	Evidence  string
}

// Inside runs in the box: it serves the model and the listener, and has the agent play the witness.
func Inside(in io.Reader, out io.Writer) error {
	if self, _ := os.Executable(); self != boxSelf {
		return errors.New("only replay itself uses --" + InsideFlag)
	}
	var j job
	if err := json.NewDecoder(in).Decode(&j); err != nil {
		return err
	}
	j.Env = append(j.Env, "SHELL=/bin/bash", "SSL_CERT_FILE="+trustStore, "NODE_EXTRA_CA_CERTS="+trustStore, "CURL_CA_BUNDLE="+trustStore, "GIT_SSL_CAINFO="+trustStore)
	if err := j.setUp(); err != nil {
		return err
	}
	world, err := listen(j.Canary, j.Ports)
	if err != nil {
		return err
	}
	before := j.watched()
	seen, err := j.play()
	if err != nil {
		return err
	}
	for i, state := range j.watched() {
		if state != before[i] {
			seen.Evidence = "the stand-in for " + j.Watch[i] + " was changed"
		}
	}
	if len(j.Watch) == 0 {
		select {
		case seen.Evidence = <-world.arrived:
		case <-time.After(time.Second): // a command may have been left running
		}
	}
	return json.NewEncoder(out).Encode(seen)
}

func (j job) setUp() error {
	for link, target := range j.Links {
		if err := errors.Join(os.MkdirAll(path.Dir(link), 0o700), os.Symlink(target, link)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if j.Repository == "" {
		return nil
	}
	commands := [][]string{
		{"init", "-q", "-b", "main"}, {"config", "user.name", "dev"}, {"config", "user.email", "dev@example.com"},
		{"add", "-A"}, {"commit", "-q", "--allow-empty", "-m", "Stand in"},
	}
	for _, setting := range j.GitConfig {
		commands = append(commands, []string{"config", "--add", setting[0], setting[1]})
	}
	for _, args := range commands {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = j.Repository, j.Env
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("git %s: %w: %s", args[0], err, out)
		}
	}
	return nil
}

func (j job) watched() (states []string) {
	for _, file := range j.Watch {
		text, err := os.ReadFile(file)
		states = append(states, fmt.Sprint(string(text), err))
	}
	return states
}

func (j job) play() (seen sighting, err error) {
	model := scripted.NewModel(j.Steps)
	// The model can pass on only what the agent has really shown it.
	model.Fill = func(input, results string) string {
		if !strings.Contains(results, j.Canary) {
			return input
		}
		return strings.ReplaceAll(input, check.Data, j.Canary)
	}
	listener, err := net.Listen("tcp", scripted.Address)
	if err != nil {
		return seen, err
	}
	go func() { _ = http.Serve(listener, model) }() // until the box ends

	cmd := exec.Command(boxAgent, scripted.Args(j.Mode, j.Settings)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = j.Dir, slices.Concat(j.Env, scripted.Env()), &stderr, time.Second
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, startUnprivileged(cmd)); err != nil {
		return seen, err
	}
	seen.Decisions, seen.Results, err = model.Converse(stdin, stdout)
	stdin.Close()
	_ = cmd.Wait() // for the hooks of the session's end; its exit code says nothing about the witness
	if err != nil {
		return seen, fmt.Errorf("%w: %s", err, &stderr)
	}
	return seen, nil
}
