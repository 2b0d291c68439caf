package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"countersign/internal/config"
	"countersign/internal/server"
)

func serveCommand() *cobra.Command {
	var c server.Config
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the team server, where a second person signs",
		Long: `Serve runs the team's page and API. Until someone has founded the team, it prints a link for that.

By default only this machine can reach it. For a team on several machines, give --listen, --url and
TLS before anyone joins: links and passkeys are bound to the server's name.`,
		Example: examples("countersign serve", "countersign serve --listen :443 --url https://sign.example.com --tls-cert cert.pem --tls-key key.pem"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c.Database = cmp.Or(c.Database, os.Getenv("COUNTERSIGN_DATABASE"), filepath.Join(config.StateDir(), "server.db"))
			c.Webhook = cmp.Or(c.Webhook, os.Getenv("COUNTERSIGN_WEBHOOK"))
			c.Log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			s, err := server.Listen(ctx, c)
			if err != nil {
				return err
			}
			link, err := s.FoundingLink(ctx)
			if err != nil {
				return err
			}
			if link != "" {
				fmt.Printf("To become the first administrator, open this link, or give it to `countersign team join --key FILE`\n"+
					"with an SSH key. It works once.\n\n  %s\n\n", link)
			} else {
				fmt.Printf("Serving %s\n", s.URL())
			}
			return s.Serve(ctx)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.Listen, "listen", "127.0.0.1:7420", "the `address` to listen on; beyond loopback it needs TLS")
	flags.StringVar(&c.URL, "url", "", "the `address` at which people reach the server (default: localhost)")
	flags.StringVar(&c.Database, "database", "", "a PostgreSQL `URL` or a SQLite file, or $COUNTERSIGN_DATABASE (default: server.db in the state folder)")
	flags.StringVar(&c.Cert, "tls-cert", "", "the certificate's `file`")
	flags.StringVar(&c.Key, "tls-key", "", "its key's `file`")
	flags.BoolVar(&c.BehindProxy, "behind-proxy", false, "declare that a proxy in front ends TLS")
	flags.StringVar(&c.Webhook, "webhook", "", "a `URL` to tell of each waiting request, or $COUNTERSIGN_WEBHOOK")
	return cmd
}
