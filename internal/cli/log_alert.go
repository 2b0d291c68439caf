package cli

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"countersign/internal/alert"
	"countersign/internal/config"
	"countersign/internal/ledger"
)

// alertVariable carries the event, because a pipe could block the sender and arguments are public.
const alertVariable = "COUNTERSIGN_ALERT"

// raiseAlert hands a decision to a process of its own, which holds none of this one's streams.
func raiseAlert(e ledger.Entry) {
	event, ok := alert.For(e)
	if !ok {
		return
	}
	c, err := config.User() // a project's broken file can't silence it, and the user's is reported by the call that it blocks
	if err != nil || len(c.Alerts) == 0 {
		return
	}
	if err := startAlert(event); err != nil {
		for _, a := range c.Alerts {
			alert.Note(config.StateDir(), a, err)
		}
	}
}

func startAlert(event alert.Event) error {
	data, err := json.Marshal(event)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// It starts outside the project, so that a command can't come to run one of the agent's files.
	cmd := &exec.Cmd{Path: self, Args: []string{"countersign", "alert"}, Dir: "/", Env: append(os.Environ(), alertVariable+"="+string(data))}
	alert.Detach(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	go cmd.Wait() //nolint:errcheck // it notes its own failures
	return nil
}

func alertCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "alert",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			var event alert.Event
			if json.Unmarshal([]byte(os.Getenv(alertVariable)), &event) != nil {
				return errors.New("the gate starts this command by itself; to set up alerts, add [[alert]] to " + config.UserFile())
			}
			c, err := config.User()
			if err == nil {
				alert.Deliver(config.StateDir(), c.Alerts, event)
			}
			return err
		},
	}
}
